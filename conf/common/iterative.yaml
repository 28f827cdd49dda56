# Keys of every iterative optimizer.
stop: step # step, loss, gradient or gap
tol: auto # 1e-8 for step and gradient, 1e-14 for loss and gap; 0 runs to the cap
max_iter: auto # cap on updates; auto is 100,000 for a full batch, and none when sampling
max_epochs: auto # cap on passes over the data; auto is none for a full batch
init: auto # zero coefficients or a landscape's own start; also random, or a list in θ's units
