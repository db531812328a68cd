"""The policy: a network for inlining, and perhaps one for each other problem."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from compiler_opt.recipe.normalizer import Normalizer

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda values: values,
    "relu": lambda values: np.maximum(values, 0.0),
    "tanh": np.tanh,
}
_MASK = (1 << 64) - 1
INLINING_PROBLEMS = INLINING, LINK_INLINING = "inlining", "link_inlining"
# These act on each function, after the optimiser.
CODE_PROBLEMS = STEPS, EVICTION, PRIORITY = "steps", "eviction", "priority"
# The most steps that a network gives a function, and how it sees one that it has given.
MOST_CHOSEN_STEPS, TOOK = 4, "took "


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    weights: np.ndarray  # float32 [inputs, outputs]
    bias: np.ndarray  # float32 [outputs]
    activation: str


@dataclasses.dataclass(frozen=True, eq=False)
class Standardizer:
    """clip(inputs * scale + shift, ±limit): PPOAgent.normalize_observations."""

    scale: np.ndarray
    shift: np.ndarray
    limit: float


class Noise(NamedTuple):
    """A change to every weight: `scale` times the normal deviates of `seed`."""

    seed: int
    scale: float


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
    """Its layers give the logits of (keep, inline). With none, the heuristic does."""

    normalizer: Normalizer
    layers: tuple[Layer, ...]
    standardizer: Standardizer | None = None
    # It was trained in LTO links, and leaves the compiles before them to the heuristic.
    link_only: bool = False
    # The networks of the other problems, which have no others of their own.
    others: Mapping[str, "Policy"] = dataclasses.field(default_factory=dict)
    # In the network for steps: what each output chooses, after the first, which stops.
    choices: tuple[str, ...] = ()
    # With any, it leaves alone the targets whose triples begin otherwise.
    architectures: tuple[str, ...] = ()
    # In the network for links: it decides in compiles without LTO too, and those for
    # LTO leave their doubtful calls to it.
    in_compiles: bool = False

    @property
    def networks(self) -> dict[str, "Policy"]:
        """By problem."""
        own = dataclasses.replace(self, others={}) if self.others else self
        return {**({INLINING: own} if self.layers else {}), **self.others}

    def with_network(self, problem: str, network: "Policy") -> "Policy":
        if problem == INLINING:
            return dataclasses.replace(network, others=self.others)
        return dataclasses.replace(self, others={**self.others, problem: network})

    def without(self, problem: str) -> "Policy":
        others = {name: each for name, each in self.others.items() if name != problem}
        return dataclasses.replace(
            NO_NETWORKS if problem == INLINING else self, others=others
        )

    @property
    def shapes_compiles(self) -> bool:
        """Whether its network for links reaches into the compiles."""
        return LINK_INLINING in self.others and self.others[LINK_INLINING].in_compiles

    def inliner(self, in_link: bool) -> "Policy | None":
        """The one that the plugin asks."""
        own = self if self.layers else None
        is_own = not (in_link or self.shapes_compiles)
        return own if is_own else self.others.get(LINK_INLINING, own)

    def logits_of(self, names: Sequence[str], values: np.ndarray) -> np.ndarray:
        """For int64 [..., names], of which it takes the features that it knows."""
        return self.logits(values[..., self.normalizer.columns_in(names)])

    @functools.cached_property
    def _steps(self) -> list[tuple[np.ndarray, np.ndarray, str]]:
        # In float64, the order of a sum, which varies with the CPU and the BLAS,
        # moves a logit by about 1e-16: too little to change a decision.
        return [
            (layer.weights.astype(float), layer.bias.astype(float), layer.activation)
            for layer in self.layers
        ]

    def logits(self, values: np.ndarray) -> np.ndarray:
        """Maps int64 [..., features], in the normalizer's order, to [..., outputs]."""
        return self.logits_of_inputs(self.normalizer(values))

    def logits_of_inputs(self, state: np.ndarray) -> np.ndarray:
        if scaler := self.standardizer:
            scaled = state * scaler.scale + scaler.shift
            state = np.clip(scaled, -scaler.limit, scaler.limit)
        for weights, bias, activation in self._steps:
            state = ACTIVATIONS[activation](state.dot(weights) + bias)
        return state

    def perturbed(self, noise: Noise) -> "Policy":
        rng = np.random.default_rng(noise.seed)

        def shift(values: np.ndarray) -> np.ndarray:
            return (values + noise.scale * rng.standard_normal(values.shape)).astype(
                np.float32
            )

        layers = (
            Layer(shift(x.weights), shift(x.bias), x.activation) for x in self.layers
        )
        return dataclasses.replace(self, layers=tuple(layers))

    def epsilon_greedy(self, epsilon: float) -> "Policy":
        """One that, when sampled, reverses a share `epsilon` of our greedy choices."""
        chance = min(max(epsilon, 1e-9), 1 - 1e-9)
        # The first layer gives the sign of the logits' gap, and the second scales it.
        sign = np.array([[-1e9], [1e9]], np.float32)
        odds = np.array([[0, math.log((1 - chance) / chance)]], np.float32)
        more = (
            Layer(sign, np.zeros(1, np.float32), "tanh"),
            Layer(odds, np.zeros(2, np.float32), "linear"),
        )
        return dataclasses.replace(self, layers=self.layers + more)

    def moved_toward(self, other: "Policy", share: float) -> "Policy":
        """The policy whose weights lie `share` of the way from ours to `other`'s."""

        def mix(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            if np.array_equal(ours, theirs):  # Rounding must not move a fixed network.
                return theirs
            return ((1 - share) * ours + share * theirs).astype(np.float32)

        layers = tuple(
            Layer(mix(a.weights, b.weights), mix(a.bias, b.bias), b.activation)
            for a, b in zip(self.layers, other.layers, strict=True)
        )
        others = {
            problem: self.others[problem].moved_toward(network, share)
            for problem, network in other.others.items()
        }
        return dataclasses.replace(other, layers=layers, others=others)


NO_NETWORKS = Policy(Normalizer(()), layers=())


def sampling_threshold(seed: int | None, index: int) -> float:
    """How far the logit to inline must exceed the other at decision `index`.

    Zero, without a seed, gives the greedy choice. Logistic noise gives a sample
    from the softmax. The generator is SplitMix64, which is short in any language.
    """
    if seed is None:
        return 0.0
    bits = (seed + (index + 1) * 0x9E3779B97F4A7C15) & _MASK
    bits = ((bits ^ bits >> 30) * 0xBF58476D1CE4E5B9) & _MASK
    bits = ((bits ^ bits >> 27) * 0x94D049BB133111EB) & _MASK
    uniform = (((bits ^ bits >> 31) >> 12) + 0.5) / (1 << 52)
    return math.log(uniform / (1 - uniform))
