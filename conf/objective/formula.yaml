_target_: gdexp.Formula
f: x^2+10*y^2 # any function; its variables go in alphabetical order
start: null # a number for each variable; null is 1 in each
minimum: null # the lowest value of f, if you know it; it is checked, and gives the runs a gap
minimizer: null # roughly where that is, if a descent from the start would not find it
