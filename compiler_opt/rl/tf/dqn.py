"""The learner that trains tf-agents' DqnAgent.

Each decision is an episode of one step: its reward already holds all that followed.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf
from tf_agents.agents.dqn.dqn_agent import DqnAgent
from tf_agents.networks.network import Network
from tf_agents.trajectories import StepType, Trajectory, time_step_spec
from tf_agents.utils.common import element_wise_squared_loss

from compiler_opt.base.errors import check_choice
from compiler_opt.base.gin_files import blaming_gin
from compiler_opt.build.compiler import Compiler
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.trace import joined
from compiler_opt.rl.data.explorers import Explorer, configured_explorer
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.tf.actor import ACTION_SPEC, Actor
from compiler_opt.rl.tf.cloning import network_inputs
from compiler_opt.rl.tf.network_learner import NetworkLearner, check_optimizer, numbered
from compiler_opt.rl.tf.replay import Replay
from compiler_opt.rl.tf.schedules import Schedule, as_schedule

# Puts values on the scale of a cloned policy's logits: a move's bytes, and a module's
# share of its size.
_MOVE_UNIT, _MODULE_UNIT = 20, 0.01


@gin.configurable(
    denylist=["observation_spec", "action_spec", "name"], module="compiler_opt.rl._dqn"
)
class InliningQNetwork(Network):
    """With `dueling`, a value head adds what both actions have in common."""

    def __init__(
        self,
        observation_spec: Any,
        action_spec: Any,
        fc_layer_params: Sequence[int] = (64, 64),
        activation_fn: Callable[..., Any] = tf.keras.activations.relu,
        dueling: bool = False,
        name: str = "InliningQNetwork",
    ) -> None:
        super().__init__(observation_spec, state_spec=(), name=name)
        check_choice("InliningQNetwork.dueling", dueling, True, False)
        dense = tf.keras.layers.Dense
        self._hidden = [dense(units, activation_fn) for units in fc_layer_params]
        self._action_head = dense(2)
        self.value_head = dense(1, kernel_initializer="zeros") if dueling else None

    def call(
        self,
        observation: Any,
        step_type: Any = (),
        network_state: Any = (),
        training: bool = False,
    ) -> tuple[tf.Tensor, Any]:
        state = tf.concat(observation, axis=-1)
        for layer in self._hidden:
            state = layer(state)
        values = self._action_head(state)
        if self.value_head:
            values += self.value_head(state) - tf.reduce_mean(values, -1, keepdims=True)
        return values, network_state


@gin.configurable("exploration")
def _epsilon(epsilon: Schedule | float = 0.05) -> Schedule:
    return as_schedule("exploration.epsilon", epsilon)


class DqnLearner(NetworkLearner):
    name = "dqn"

    def _describe(self) -> dict[str, str]:
        return {
            "optimizer": type(self._agent._optimizer).__name__,
            "dueling": str(bool(self._actor.network.value_head)),
        }

    def explorer(
        self, settings: Settings, corpus: Selection, compiler: Compiler
    ) -> Explorer:
        explorer = configured_explorer(settings, corpus, compiler)
        return dataclasses.replace(explorer, epsilon=_epsilon())

    def _build(self, normalizer: Normalizer) -> None:
        self._reset_keras()
        with blaming_gin("build the agent"):
            _epsilon()
            self._actor = actor = Actor(normalizer, InliningQNetwork)
            self._agent = DqnAgent(
                time_step_spec(actor.observation_spec),
                ACTION_SPEC,
                q_network=actor.network,
                # The mean saving decides, and Huber's loss would aim near the median.
                td_errors_loss_fn=element_wise_squared_loss,
                n_step_update=1,
                train_step_counter=tf.Variable(0, dtype=tf.int64),
            )
            self._agent.initialize()
            self._replay = Replay(normalizer.width)
        self._rounds = tf.Variable(0)
        check_optimizer("DqnAgent", self._agent._optimizer)
        actor.check_portable()

    def _prepare(self, normalizer: Normalizer) -> None:
        self._build(normalizer)
        with blaming_gin("train the agent"):
            self._train = tf.function(
                self._train_step, autograph=False
            ).get_concrete_function(
                tf.TensorSpec([None, normalizer.width], tf.float16),
                tf.TensorSpec([None], tf.int8),
                tf.TensorSpec([None], tf.float32),
                tf.TensorSpec([None], tf.float32),
            )

    def _train_step(
        self,
        inputs: tf.Tensor,
        actions: tf.Tensor,
        rewards: tf.Tensor,
        weights: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        step = Trajectory(
            step_type=tf.fill(tf.shape(actions), StepType.FIRST),
            observation=self._actor.observation(tf.cast(inputs, tf.float32)),
            action=tf.cast(actions, tf.int64),
            policy_info=(),
            next_step_type=tf.fill(tf.shape(actions), StepType.LAST),
            reward=rewards,
            discount=tf.zeros_like(rewards),
        )
        # DqnAgent takes two steps. With no discount, the second counts for nothing.
        experience = tf.nest.map_structure(lambda x: tf.stack([x, x], axis=1), step)
        info = self._agent.train(experience, weights)
        return info.loss, info.extra.td_error

    def learn(
        self, rollouts: Sequence[Rollout], rng: np.random.Generator
    ) -> dict[str, float]:
        settings, replay = self._settings, self._replay
        sides = [side for rollout in rollouts for side in rollout.sides()]
        trace = joined([side.trace for side in sides])
        # A move's two sides each have its whole saving, and share the gap between them.
        units = (2 * _MOVE_UNIT if side.visited else _MODULE_UNIT for side in sides)
        rewards = [side.rewards / unit for side, unit in zip(sides, units, strict=True)]
        replay.add(
            network_inputs(self._actor, trace), trace.actions, np.concatenate(rewards)
        )
        losses = []
        for _ in range(settings.num_iterations):
            rows, weights = replay.sample(settings.batch_size, int(self._rounds), rng)
            if not len(rows):
                break
            batch = [replay.columns[n][rows] for n in ("inputs", "actions", "rewards")]
            loss, errors = self._train(*map(tf.constant, [*batch, weights]))
            replay.prioritize(rows, errors.numpy())
            losses.append(float(loss))
        self._rounds.assign_add(1)
        metrics: dict[str, float] = {
            "train_steps": len(losses),
            "replay_size": len(replay),
        }
        return metrics | ({"loss": float(np.mean(losses))} if losses else {})

    def _variables(self) -> dict[str, tf.Variable]:
        return numbered(
            {
                "network": self._actor.network.variables,
                "optimizer": self._agent._optimizer.variables(),
                "step": [self._agent.train_step_counter, self._rounds],
            }
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | self._replay.arrays()

    def restore(self, policy: Policy, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore(policy, arrays)
        self._replay.restore(arrays)
