# The text features that come with the data: GloVe, in the paper's datasets.
name: none
