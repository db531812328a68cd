"""The tf-agents learners and model export: the only code that uses TensorFlow."""
