_target_: gdexp.Formula
f: x^2+10*y^2 # any function; its variables go in alphabetical order, and start at 1
