"""The fitted model: flat arrays, routing, conditions and the model file. Nothing here learns."""
