"""The neural network and its sampled softmax losses. `cobra_model` has the legend of shapes."""
