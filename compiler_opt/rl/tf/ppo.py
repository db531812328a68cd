"""The learner that trains tf-agents' PPOAgent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory, time_step_spec

from compiler_opt.base.errors import UserError
from compiler_opt.base.gin_files import blaming_gin
from compiler_opt.problems.inlining.problem import Inlining
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.trace import joined
from compiler_opt.rl.constant_value_network import ConstantValueNetwork
from compiler_opt.rl.data.explorers import configured_explorer
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.rl.tf.actor import Actor
from compiler_opt.rl.tf.cloning import network_inputs
from compiler_opt.rl.tf.decision_actor import DecisionActor
from compiler_opt.rl.tf.network_learner import NetworkLearner, check_optimizer, numbered
from compiler_opt.rl.tf.penalty import PenalizedAgent
from compiler_opt.rl.tf.rehearsal import Rehearsal
from compiler_opt.rl.tf.rnd import RandomNetworkDistillation
from compiler_opt.rl.tf.windows import window_batches

# PPOAgent takes a step whose return and advantage are both zero for padding.
_NEARLY_ZERO = 1e-20
_UNMEASURED_SHARE, _MOST_GROWTH = 2, 8


class PpoLearner(NetworkLearner):
    name = "ppo"

    def _describe(self) -> dict[str, str]:
        return {
            "optimizer": type(self._agent._optimizer).__name__,
            "PPOAgent state": ", ".join(self._optional_state()) or "none",
            "random network distillation": str(self._rnd or "off"),
        }

    explorer = staticmethod(configured_explorer)

    def _build(self, normalizer: Normalizer) -> None:
        self._reset_keras()
        with blaming_gin("build the agent"):
            problem, is_inlining = self._problem, isinstance(self._problem, Inlining)
            self._actor = actor = (
                Actor(normalizer) if is_inlining else DecisionActor(normalizer, problem)
            )
            self._agent = PenalizedAgent(
                time_step_spec(actor.observation_spec),
                actor.action_spec,
                actor_net=actor.network,
                value_net=ConstantValueNetwork(actor.observation_spec),
                train_step_counter=tf.Variable(0, dtype=tf.int64),
            )
            self._agent.initialize()
            self._agent.kl_weight = tf.Variable(0.0, trainable=False)
            self._agent.microbatch_size = self._settings.microbatch_size
            self._rehearsal = (
                Rehearsal(actor, self._settings.in_compiles) if is_inlining else None
            )
            self._rnd = None
            if self._settings.use_random_network_distillation:
                self._rnd = RandomNetworkDistillation(normalizer.width)
        check_optimizer("PPOAgent", self._agent._optimizer)
        actor.check_portable()
        actor.standardizer = self._agent._observation_normalizer
        if actor.standardizer and not is_inlining:
            raise UserError(
                f"For {problem.name}, an observation holds a mask. Set "
                "PPOAgent.normalize_observations=False."
            )

    def _prepare(self, normalizer: Normalizer) -> None:
        """Builds the real agent and its training step, and so all the variables."""
        self._build(normalizer)
        shape = [self._settings.batch_size, self._settings.train_sequence_length + 1]
        self._summarize = tf.Variable(False)
        self._writer = tf.summary.create_noop_writer()
        if self._summary_dir:
            self._writer = tf.summary.create_file_writer(str(self._summary_dir))
        with blaming_gin("train the agent"):
            self._train = tf.function(
                self._train_step, autograph=False
            ).get_concrete_function(
                tf.TensorSpec([*shape, *self._actor.input_shape], tf.float32),
                tf.TensorSpec(shape, self._actor.action_spec.dtype),
                tf.TensorSpec([*shape, self._actor.num_logits], tf.float32),
                tf.TensorSpec(shape, tf.float32),
                tf.TensorSpec(shape, tf.bool),
            )

    def _train_step(
        self,
        inputs: tf.Tensor,
        actions: tf.Tensor,
        logits: tf.Tensor,
        rewards: tf.Tensor,
        is_last: tf.Tensor,
    ) -> tf.Tensor:
        agent = self._agent
        observation = self._actor.observation(inputs, logits)
        # A step of type LAST would be masked, so only `next_step_type` marks an end.
        middle = tf.fill(is_last.shape, StepType.MID)
        info: dict[str, Any] = {"dist_params": self._actor.parameters(logits)}
        if "value_prediction" in agent.collect_data_spec.policy_info:
            info["value_prediction"] = agent._value_net(observation)[0]
        experience = Trajectory(
            step_type=middle,
            observation=observation,
            action=actions,
            policy_info=info,
            next_step_type=tf.where(is_last, StepType.LAST, middle),
            reward=rewards,
            discount=tf.where(is_last, 0.0, 1.0),
        )
        with (
            self._writer.as_default(),
            tf.summary.record_if(self._summarize.read_value),
        ):
            return agent.train(agent.preprocess_sequence(experience)).loss

    def _observe(self, inputs: np.ndarray) -> None:
        if self._actor.standardizer:
            self._agent.update_observation_normalizer(
                self._actor.observation(inputs[None])
            )

    def learn(
        self, rollouts: Sequence[Rollout], rng: np.random.Generator
    ) -> dict[str, float]:
        settings, sides = self._settings, [s for r in rollouts for s in r.sides()]
        visited = list(dict.fromkeys(r.visited for r in rollouts if r.visited))
        # PPO forgets a round's moves, so later rounds must disturb the policy less.
        rounds = int(self._agent.train_step_counter) / settings.move_iterations
        growth = min(1 + rounds, _MOST_GROWTH)
        self._agent.kl_weight.assign(settings.kl_penalty * growth * bool(visited))
        if visited:
            # A round measures few calls. The penalty holds the others where they are.
            usual = joined(visited)
            count = _UNMEASURED_SHARE * sum(len(side.trace) for side in sides)
            usual = usual.at(rng.integers(len(usual), size=count))
            sides.append(Rollout(usual, np.zeros(count)))
        steps = settings.move_iterations if visited else settings.num_iterations
        metrics = self._run_ppo(sides, steps, rng)
        if self._problem.action != "amount":
            logits = [np.asarray(rollout.trace.logits) for rollout in rollouts]
            metrics["entropy"] = _mean_entropy(np.concatenate(logits))
        if self._rehearsal:
            self._rehearsal.run(rollouts, rng)
        return metrics

    def _run_ppo(
        self, rollouts: Sequence[Rollout], steps: int, rng: np.random.Generator
    ) -> dict[str, float]:
        settings, agent = self._settings, self._agent
        trace = joined([rollout.trace for rollout in rollouts])
        inputs = network_inputs(self._actor, trace)
        logits = np.asarray(trace.logits)
        lengths = [len(rollout.trace) for rollout in rollouts]
        rewards = np.concatenate([rollout.rewards for rollout in rollouts])
        is_last = np.zeros(len(trace), bool)
        is_last[np.cumsum(lengths) - 1] = True
        metrics = {"mean_reward": float(rewards.mean())}
        if isinstance(self._problem, Inlining):
            metrics["inline_rate"] = float(trace.actions.mean())
        if self._rnd:
            # Among candidates, what is new is the one that was chosen.
            states = (
                inputs if inputs.ndim == 2 else inputs[range(len(trace)), trace.actions]
            )
            bonus = self._rnd.bonus(states, is_last, int(agent.train_step_counter), rng)
            metrics["intrinsic_reward"] = float(bonus.mean())
            # The scale of rewards varies, so the bonus is in units of their spread.
            rewards = rewards + bonus * rewards.std()
        rewards = np.where(rewards == 0, _NEARLY_ZERO, rewards).astype(np.float32)
        if self._actor.has_dropout:
            tf.random.set_seed(settings.seed)  # As a resumed run would find it.
        actions = trace.actions.astype(self._actor.action_spec.dtype.as_numpy_dtype)
        columns = (inputs, actions, logits, rewards, is_last)
        losses: list[float] = []
        for rows in window_batches(
            len(trace),
            settings.batch_size,
            settings.train_sequence_length,
            steps,
            rng,
        ):
            self._summarize.assign(not losses)
            losses.append(float(self._train(*(tf.constant(c[rows]) for c in columns))))
        if not agent.update_normalizers_in_train:
            self._observe(inputs)
            agent.update_reward_normalizer(rewards[None])
        self._writer.flush()
        return {**metrics, "loss": float(np.mean(losses)), "train_steps": len(losses)}

    def _optional_state(self) -> dict[str, list[tf.Variable]]:
        agent = self._agent
        parts = {
            "observation normalizer": agent._observation_normalizer,
            "reward normalizer": agent._reward_normalizer,
        }
        state = {name: tf.nest.flatten(p.variables) for name, p in parts.items() if p}
        if agent._adaptive_kl_beta is not None:
            state["adaptive KL"] = [agent._adaptive_kl_beta]
        return state

    def _variables(self) -> dict[str, tf.Variable]:
        groups = {
            "network": self._actor.network.variables,
            "optimizer": self._agent._optimizer.variables(),
            "step": [self._agent.train_step_counter],
            "rnd": self._rnd.variables if self._rnd else [],
            **self._optional_state(),
        }
        return numbered(groups)


def _mean_entropy(logits: np.ndarray) -> float:
    log_chances = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    return float(-(np.exp(log_chances) * log_chances).sum(axis=1).mean())
