"""The solver, which works on batches of torch tensors and knows nothing of labels or files.

Start at `fitting` (the plan), then `descent` (the loop), `least_squares` (one sweep) and `joint` (the coupled
update).
"""
