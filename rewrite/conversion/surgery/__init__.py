"""The options that change a model's inputs and outputs beyond cutting it and giving it shapes."""
