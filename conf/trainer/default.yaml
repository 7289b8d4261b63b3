max_epochs: 500
patience: 20  # Stop after this many epochs without a better `monitor`.
monitor: loss  # What stopping and sweeps follow on the validation split: the loss, or a metric such as acc.
batch_size: 32  # Samples. A model batched by group gets whole groups that hold about as many.
accumulate_grad_batches: 1
learning_rate: 1.0e-3
weight_decay: 1.0e-3
gradient_clip_val: null  # The largest norm of the gradient.
loss: null  # mae, mse or huber; for classes, cross_entropy or focal. null is the first of each.
class_weights: null  # balanced, or a weight per class name.
label_smoothing: 0.0
modality_dropout: 0.0  # The chance that a training sample loses each modality. It always keeps one.
unstandardised: []  # Modalities to leave in their own units, such as [text].
precision: 32-true  # Or bf16-mixed, or 16-mixed.
bfloat16_products: true  # For an LSTM's large products in training, on a CPU that has the instructions.
device: auto  # CUDA where there is one. Or cpu, cuda:1, ...
devices: 1  # More share each batch, with Lightning's DDP.
strategy: auto  # Or ddp, which is what several devices get.
threads: null  # null gives a large model the cores that help it. 1 gives the same digits on any number.
capture: true  # On CUDA, replay each step as a captured graph.
