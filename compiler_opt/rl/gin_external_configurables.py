"""Makes the Keras names that gin files refer to known to gin."""

import gin
import tensorflow as tf

gin.external_configurable(tf.keras.layers.Concatenate, module="tf.keras.layers")
for _name in ("relu", "tanh", "linear"):
    gin.external_configurable(
        getattr(tf.keras.activations, _name), _name, module="tf.keras.activations"
    )
