max_epochs: 500
patience: 20  # Stop after this many epochs without a better validation loss.
batch_size: 32  # Samples; groups, for a model that is batched by group.
learning_rate: 1.0e-3
weight_decay: 1.0e-3
unstandardised: []  # Modalities to leave in their own units, such as [text].
device: auto  # CUDA where there is one. Or cpu, cuda:1, ...
threads: 1  # One gives the same result on any number of cores, and in a sweep.
capture: true  # On CUDA, replay each step as a captured graph.
