"""Random features that can be learnt: each class lies around a mean of its own."""

import numpy as np
from torch import nn

from fedaudio.data.examples import Examples
from fedaudio.data.split import FederatedData
from tests.support import WIDTH, Pooled, feature_set, model_of

LINEAR = model_of(lambda width, classes: Pooled(nn.Linear(width, classes)))


def separable_data(clients, size, classes=3):
    rng, count = np.random.default_rng(0), clients * size
    labels, means = rng.integers(classes, size=count + 90), rng.normal(size=(classes, WIDTH))
    features = feature_set([means[label] + rng.normal(size=(1, WIDTH)) for label in labels])
    train, test = (
        Examples.cut(features, rows, [], "none") for rows in np.split(np.arange(len(labels)), [count])
    )
    ids = np.split(np.arange(count), clients)
    return FederatedData(train, test, ids, labels[:count], labels[count:], classes)
