"""The metrics that a clinical report asks of a classifier. Each agrees with scikit-learn's.

With two classes, the second is the positive one. With more classes or with several labels, a metric
is the plain mean over those for which it is defined, each taken against the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedcore.core.task import Metric, Predictions
from fedcore.util.arrays import Array

FOR_CLASSES = ("auroc", "auprc", "macro-f1", "balanced-accuracy", "calibration-error")
FOR_TWO_CLASSES = (*FOR_CLASSES, "sensitivity", "specificity")
_BINS = 10


@dataclass(frozen=True)
class OfClassifier(Metric):
    tasks, pools = ("classification", "multi-label"), True


@dataclass(frozen=True)
class Auroc(OfClassifier):
    name, title, digits = "auroc", "AUROC", 3
    meaning, undefined = "the area under the ROC curve", "the test samples have one class only"

    def value(self, predictions: Predictions) -> float:
        return _mean_over_classes(_area_under_roc, predictions, _probabilities(predictions))


@dataclass(frozen=True)
class Auprc(OfClassifier):
    name, title, digits = "auprc", "AUPRC", 3
    meaning, undefined = "the average precision", Auroc.undefined

    def value(self, predictions: Predictions) -> float:
        return _mean_over_classes(_average_precision, predictions, _probabilities(predictions))


@dataclass(frozen=True)
class Sensitivity(OfClassifier):
    name, title, unit = "sensitivity", "Sensitivity", "percent"
    meaning, undefined = "the positive samples that are found", "no test sample is positive"

    def value(self, predictions: Predictions) -> float:
        return 100 * _mean_over_classes(_recall, predictions, _decisions(predictions))


@dataclass(frozen=True)
class Specificity(OfClassifier):
    name, title, unit = "specificity", "Specificity", "percent"
    meaning, undefined = "the negative samples that are cleared", "no test sample is negative"

    def value(self, predictions: Predictions) -> float:
        return 100 * _mean_over_classes(_negative_recall, predictions, _decisions(predictions))


@dataclass(frozen=True)
class BalancedAccuracy(OfClassifier):
    name, title, unit = "balanced-accuracy", "Balanced accuracy", "percent"
    meaning = "the mean recall of the classes"

    def value(self, predictions: Predictions) -> float:
        labels, predicted = predictions.labels, predictions.predicted
        if labels.ndim == 1:
            return 100 * _mean_recall(labels, predicted)
        return 100 * float(np.mean(list(map(_mean_recall, labels.T, predicted.T))))


@dataclass(frozen=True)
class CalibrationError(OfClassifier):
    """The expected calibration error over ten bins of equal width (Naeini et al., 2015).

    It judges the positive class's probability, or with more classes that of the predicted one.
    """

    name, title, better, digits = "calibration-error", "Calibration error", "lower", 3
    aliases = ("ece",)
    meaning = "the mean gap between probability and frequency, over ten bins"

    def value(self, predictions: Predictions) -> float:
        probabilities = _probabilities(predictions)
        if predictions.labels.ndim == 1 and probabilities.shape[1] > 2:
            is_right = predictions.predicted == predictions.labels
            return _calibration_error(is_right, probabilities.max(1))
        return _mean_over_classes(_calibration_error, predictions, probabilities)


def softmax(logits: Array) -> Array:
    shifted = np.exp(logits.astype(float) - logits.max(1, keepdims=True))
    return shifted / shifted.sum(1, keepdims=True)


def _probabilities(predictions: Predictions) -> Array:
    if predictions.labels.ndim == 1:
        return softmax(predictions.outputs)
    return np.exp(-np.logaddexp(0, -predictions.outputs.astype(float)))  # the sigmoid


def _decisions(predictions: Predictions) -> Array:
    if predictions.labels.ndim > 1:
        return predictions.predicted > 0
    return predictions.predicted[:, None] == np.arange(predictions.outputs.shape[1])


def _mean_over_classes(
    metric: Callable[[Array, Array], float], predictions: Predictions, scores: Array
) -> float:
    """Average `metric(which samples are positive, their scores)` where it is not NaN."""
    labels, outputs = predictions.labels, scores.shape[1]
    if labels.ndim > 1:
        values = [metric(labels[:, k] > 0, scores[:, k]) for k in range(outputs)]
    else:
        classes = [1] if outputs == 2 else np.unique(labels).tolist()
        values = [metric(labels == k, scores[:, k]) for k in classes]
    defined = [value for value in values if not np.isnan(value)]
    return float(np.mean(defined)) if defined else np.nan


def _counts_by_threshold(is_positive: Array, scores: Array) -> tuple[Array, Array]:
    """Count the true and the false positives at each different score, from the highest down."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    true = np.cumsum(is_positive[order])[ends]
    return true, ends + 1 - true


def _area_under_roc(is_positive: Array, scores: Array) -> float:
    if is_positive.all() or not is_positive.any():
        return np.nan
    true, false = _counts_by_threshold(is_positive, scores)
    return float(np.trapezoid(np.r_[0, true] / true[-1], np.r_[0, false] / false[-1]))


def _average_precision(is_positive: Array, scores: Array) -> float:
    if is_positive.all() or not is_positive.any():
        return np.nan
    true, false = _counts_by_threshold(is_positive, scores)
    return float(np.sum(np.diff(true, prepend=0) / true[-1] * true / (true + false)))


def _recall(is_positive: Array, is_found: Array) -> float:
    return float(is_found[is_positive].mean()) if is_positive.any() else np.nan


def _negative_recall(is_positive: Array, is_found: Array) -> float:
    return _recall(~is_positive, ~is_found)


def _mean_recall(labels: Array, predicted: Array) -> float:
    return float(np.mean([_recall(labels == k, predicted == k) for k in np.unique(labels)]))


def _calibration_error(has_happened: Array, probabilities: Array) -> float:
    bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], probabilities)
    return float(np.abs(np.bincount(bins, probabilities - has_happened)).sum() / len(bins))
