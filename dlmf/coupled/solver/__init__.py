"""The solver, which works on batches of torch tensors and knows nothing of labels or files.

Start at `fitting` (the plan), then `solo` and `together` (the starts), `descent` (the loop), `least_squares`
(one sweep) and `joint` (the coupled update).
"""
