"""Training one model: the step, the stopping rule, the Lightning run and its folder."""
