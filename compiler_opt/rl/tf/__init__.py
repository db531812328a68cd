"""The learners and their export: all that needs TensorFlow."""
