max_epochs: 500
patience: 20  # Stop after this many epochs without a better validation loss.
batch_size: 32  # Samples. A model batched by group gets whole groups that hold about as many.
learning_rate: 1.0e-3
weight_decay: 1.0e-3
modality_dropout: 0.0  # The chance that a training sample loses each modality. It always keeps one.
unstandardised: []  # Modalities to leave in their own units, such as [text].
device: auto  # CUDA where there is one. Or cpu, cuda:1, ...
threads: 1  # One gives the same result on any number of cores, and in a sweep.
capture: true  # On CUDA, replay each step as a captured graph.
