"""Constant-velocity Kalman filters for many boxes at once, with time in seconds.

Centre x, centre y, width and height each have a filter of their own, so most steps are element-wise.
All noise is in units of the box's size, which makes one set of values serve near and far.
With few objects the time goes by the number of NumPy calls, so steps are folded into matrix products.
"""

import numpy as np

from framewire.core.arrays import Array

# Standard deviations for centre x, centre y, width and height.
MEASUREMENT = np.array([0.05, 0.05, 0.10, 0.10])
FIRST_SPEED = np.array([1.5, 0.9, 0.15, 0.15])  # per second
SPEED_DRIFT = np.array([0.38, 0.14, 0.04, 0.04])  # of the speed, over one second
# More drift for each quantity (a row) from each one's speed (a column). To move up or down the picture is
# to change distance, which changes every speed.
HASTE = np.array([[0.2, 0.55, 0, 0], [0, 0.85, 0, 0.6], [0, 0.38, 0.6, 0], [0, 0.38, 0, 0.6]]) ** 2
JITTER = 0.25  # sizes a second: a lower speed adds no drift
LEAST_NEARING, MOST_NEARING = -0.5, 0.3  # shares of its distance that a prediction brings an object nearer

# A state is (N, 7, 4): these rows for each of the four quantities. The last two are the noises' variances.
VALUE, SPEED, VALUE_VARIANCE, COVARIANCE, SPEED_VARIANCE, NOISE, DRIFT = range(7)
FIRST = np.zeros((7, 4))  # for an area of 1
FIRST[[VALUE_VARIANCE, SPEED_VARIANCE, NOISE, DRIFT]] = MEASUREMENT, FIRST_SPEED, MEASUREMENT, SPEED_DRIFT
FIRST **= 2

# A prediction is linear in the state. These are its matrices for each power of the time.
POWERS = np.arange(4.0)
STEP = np.zeros((4, 7, 7))
STEP[0] = np.eye(7)
STEP[1, VALUE, SPEED] = 1
STEP[[1, 2, 3], VALUE_VARIANCE, [COVARIANCE, SPEED_VARIANCE, DRIFT]] = 2, 1, 1 / 3
STEP[[1, 2], COVARIANCE, [SPEED_VARIANCE, DRIFT]] = 1, 1 / 2
STEP[1, SPEED_VARIANCE, DRIFT] = 1

FROM_CORNERS = np.kron([[0.5, -1], [0.5, 1]], np.eye(2))
TO_CORNERS = np.kron([[1, 1], [-0.5, 0.5]], np.eye(2))
LEAST = np.array([-np.inf, -np.inf, 1, 1])


def measure(corners: Array) -> Array:
    return np.asarray(np.maximum(corners.dot(FROM_CORNERS), LEAST))


def corners_of(values: Array) -> Array:
    return np.asarray(np.maximum(values, LEAST).dot(TO_CORNERS))


def size_of(values: Array) -> Array:
    """The root of each box's area, as a column."""
    result: Array = np.sqrt(np.maximum(values[:, 2:], 1).prod(1, keepdims=True))
    return result


def speed_of(state: Array) -> Array:
    """In sizes a second."""
    result: Array = np.hypot(*state[:, SPEED, :2].T) / size_of(state[:, VALUE])[:, 0]
    return result


def start(measured: Array, pace: Array) -> Array:
    """`pace` is the mean square of the speeds in the scene, in sizes a second."""
    first = FIRST.copy()
    first[SPEED_VARIANCE] += pace
    state: Array = np.multiply.outer(measured[:, 2] * measured[:, 3], first)
    state[:, VALUE] = measured
    return state


def predict(state: Array, seconds: Array) -> Array:
    """The speed is constant in the world, so a box that grows, as it nears the camera, speeds up."""
    steps = (seconds[:, None] ** POWERS).dot(STEP.reshape(4, 49))
    size, growth = (state[:, :2, 2] + state[:, :2, 3]).T
    nearing = seconds * growth / np.maximum(size, 1.0)
    scale = 1 / (1 - np.minimum(np.maximum(nearing, LEAST_NEARING), MOST_NEARING))
    steps = steps.reshape(-1, 7, 7)
    steps[:, VALUE, SPEED], steps[:, SPEED, SPEED] = seconds * scale, scale * scale
    return np.asarray(steps @ state)


def correct(state: Array, measured: Array, doubt: Array) -> Array:
    """`doubt` multiplies the variance of each measurement."""
    rows = state.transpose(1, 2, 0).copy()
    value, speed, variance, covariance, speed_variance, noise, _ = rows
    spreads = rows[VALUE_VARIANCE:SPEED_VARIANCE]
    gains = spreads / (variance + noise * doubt)
    rows[:VALUE_VARIANCE] += gains * (measured.T - value)
    speed_variance -= gains[1] * covariance
    spreads -= gains * variance
    area = np.maximum(value[2] * value[3], 1.0)
    rows[NOISE:] = FIRST[NOISE:, :, None] * area
    rows[DRIFT] += HASTE.dot(np.maximum(speed * speed - JITTER**2 * area, 0.0))
    return rows.transpose(2, 0, 1)


def follow_camera(state: Array, camera: Array) -> Array:
    moved: Array = state * np.hypot(camera[0, 0], camera[1, 0]) ** np.array([1, 1, 2, 2, 2, 2, 2])[:, None]
    moved[:, VALUE, :2] = state[:, VALUE, :2] @ camera[:, :2].T + camera[:, 2]
    return moved
