"""Trains small models with scikit-learn, XGBoost and LightGBM, and exports them as their users do.

Each becomes NAME.onnx, beside rows that it has not seen in NAME.npy, in the cache's models/tabular.
"""

import shutil
import warnings
from collections.abc import Iterator
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    calibration,
    cluster,
    compose,
    datasets,
    decomposition,
    ensemble,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

from tools.paths import CACHE
from tools.samples import Array

Export = tuple[str, Any, Array]
TENSORS = {"zipmap": False}


class Data:
    """Rows to train on and rows to test with, and targets of each kind for the first."""

    def __init__(self, rows: int, features: int, unseen: int, classes: int = 3) -> None:
        x, labels = datasets.make_classification(
            rows + unseen,
            features,
            n_informative=features * 2 // 3,
            n_redundant=0,
            n_classes=classes,
            random_state=0,
        )
        self.x, self.unseen = np.split(x.astype(np.float32), [rows])
        self.many = labels[:rows]
        self.two = self.many % 2
        self.words = np.array(["ant", "bee", 'c"at', "dög"])[self.many % 4]
        self.real = self.x[:, 0] * self.x[:, 1] + np.sin(self.x[:, 2:]).sum(1) + self.many

    def with_gaps(self) -> "Data":
        random = np.random.default_rng(0)
        for x in (self.x, self.unseen):
            x[random.random(x.shape) < 0.15] = np.nan
        return self

    def with_categories(self, columns: int, count: int) -> "Data":
        """Whole numbers below `count`, whose order means nothing."""
        codes = np.random.default_rng(0).permutation(count)
        for x in (self.x, self.unseen):
            x[:, :columns] = codes[np.clip((x[:, :columns] / 12 + 0.5) * count, 0, count - 1).astype(int)]
        return self

    def in_doubles(self) -> "Data":
        self.x, self.unseen = self.x.astype(np.float64) / 3, self.unseen.astype(np.float64) / 3
        return self

    def export(self, name: str, model: Any, targets: Array | None, options: Any = None, **fit: Any) -> Export:
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        model.fit(self.x, targets, **fit)
        types = [("X", FloatTensorType([None, self.x.shape[1]]))]
        if isinstance(model, xgboost.XGBModel):
            return name, onnxmltools.convert_xgboost(model, initial_types=types), self.unseen
        if isinstance(model, lightgbm.LGBMModel):
            proto = onnxmltools.convert_lightgbm(model, initial_types=types, **(options or {}))
            return name, proto, self.unseen
        opsets = {"": 21, "ai.onnx.ml": 3}
        return name, skl2onnx.to_onnx(model, self.x[:1], options=options, target_opset=opsets), self.unseen


def small() -> Data:
    return Data(300, 8, 100)


def classifiers() -> Iterator[Export]:
    logistic = linear_model.LogisticRegression
    makers = {
        "logistic": logistic,
        "ridge": linear_model.RidgeClassifier,
        "sgd": linear_model.SGDClassifier,
        "linear_svc": svm.LinearSVC,
        "svc": svm.SVC,
        "svc_probability": lambda: svm.SVC(probability=True),
        "svc_poly": lambda: svm.SVC(kernel="poly", coef0=1),
        "tree": tree.DecisionTreeClassifier,
        "forest": lambda: ensemble.RandomForestClassifier(10),
        "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=10),
        "adaboost": lambda: ensemble.AdaBoostClassifier(n_estimators=4),
        "bagging": lambda: ensemble.BaggingClassifier(n_estimators=3, max_features=0.7),
        "bayes": naive_bayes.GaussianNB,
        "neighbours": neighbors.KNeighborsClassifier,
        "perceptron": lambda: neural_network.MLPClassifier((8,), max_iter=20),
        "one_vs_rest": lambda: multiclass.OneVsRestClassifier(logistic()),
        "calibrated": lambda: calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        "stacking": lambda: ensemble.StackingClassifier(
            [("a", logistic()), ("b", naive_bayes.GaussianNB())], cv=2
        ),
        "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1),
    }
    data = small()
    for name, make in makers.items():
        yield data.export(f"{name}-two", make(), data.two * 4 + 3)
        yield data.export(f"{name}-words", make(), data.words)
    yield data.export("boosting-raw", makers["boosting"](), data.two, {"raw_scores": True})
    yield data.export("neighbours-cdist", makers["neighbours"](), data.many, {"optim": "cdist"})


def regressors() -> Iterator[Export]:
    data = small()
    for name, model in {
        "linear": linear_model.LinearRegression(),
        "svr": svm.SVR(),
        "svr_narrow": svm.NuSVR(gamma=2),
        "svr_sigmoid": svm.SVR(kernel="sigmoid"),
        "extra_trees": ensemble.ExtraTreesRegressor(5),
        "adaboost": ensemble.AdaBoostRegressor(n_estimators=4),
        "process": gaussian_process.GaussianProcessRegressor(),
    }.items():
        yield data.export(f"{name}-real", model, data.real)
    yield data.export("forest-outputs", ensemble.RandomForestRegressor(5), np.c_[data.real, data.many])
    for name, model in {
        "one_class": svm.OneClassSVM(),
        "isolation": ensemble.IsolationForest(n_estimators=3, max_samples=32),
        "means": cluster.KMeans(3),
        "mixture": mixture.GaussianMixture(2),
    }.items():
        yield data.export(name, model, None)
    data = small().in_doubles()
    yield data.export("forest-double", ensemble.RandomForestClassifier(5), data.many)
    yield data.export("logistic-double", linear_model.LogisticRegression(), data.many, TENSORS)


def preprocessors() -> Iterator[Export]:
    data = small().with_gaps()
    steps = (
        impute.SimpleImputer(),
        preprocessing.RobustScaler(),
        feature_selection.SelectKBest(k=6),
        decomposition.PCA(4),
        preprocessing.Normalizer("l1"),
        preprocessing.StandardScaler(),
    )
    yield data.export(
        "pipeline", pipeline.make_pipeline(*steps, linear_model.LogisticRegression()), data.many
    )
    data = small().with_categories(2, 5)
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [0]),
        (preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), [1]),
        (preprocessing.Binarizer(threshold=0.3), [2, 4]),
        (preprocessing.Normalizer("max"), [3, 5]),
        (preprocessing.KBinsDiscretizer(3, encode="ordinal"), [6]),
        remainder=preprocessing.MaxAbsScaler(),
    )
    yield data.export("columns", columns, None)


def boosters() -> Iterator[Export]:
    few = {"n_estimators": 10, "n_jobs": 1}
    data = small().with_gaps()
    yield data.export("xgboost-two", xgboost.XGBClassifier(**few), data.two)
    yield data.export("xgboost-many", xgboost.XGBClassifier(**few), data.many)
    yield data.export("xgboost-real", xgboost.XGBRegressor(**few), data.many)
    yield data.export("lightgbm-gaps", lightgbm.LGBMClassifier(verbose=-1, **few), data.many, TENSORS)
    poisson = lightgbm.LGBMRegressor(objective="poisson", verbose=-1, **few)
    yield data.export("lightgbm-poisson", poisson, data.many, {"split": 4})
    data = small().with_categories(3, 12).with_gaps()
    model = lightgbm.LGBMRegressor(verbose=-1, min_data_per_group=5, cat_smooth=1, **few)
    yield data.export("lightgbm-categories", model, data.real, categorical_feature=[0, 1, 2])


def benchmarks() -> Iterator[Export]:
    """Each library's default of 100 rounds."""
    data, lgbm = Data(5000, 30, 1000, 4), {"verbose": -1, "n_jobs": 1}
    forest = ensemble.RandomForestClassifier(max_features=3)
    yield data.export("bench-forest_4_classes", forest, data.many, TENSORS)
    boosting = ensemble.GradientBoostingRegressor(max_features=5)
    yield data.export("bench-gradient_boosting", boosting, data.real)
    yield data.export("bench-xgboost_2_classes", xgboost.XGBClassifier(n_jobs=1), data.two)
    boosted = data.export("bench-lightgbm_4_classes", lightgbm.LGBMClassifier(**lgbm), data.many, TENSORS)
    # The exporter declares one label for any batch, and ONNX Runtime would then bind no more.
    boosted[1].graph.output[0].type.tensor_type.shape.dim[0].Clear()
    yield boosted
    data.with_categories(10, 24).with_gaps()
    model = lightgbm.LGBMRegressor(**lgbm)
    yield data.export("bench-lightgbm_categories", model, data.real, categorical_feature=list(range(10)))


def main() -> None:
    warnings.simplefilter("ignore")
    folder = CACHE / "models" / "tabular"
    draft = folder.with_suffix(".draft")
    draft.mkdir(parents=True, exist_ok=True)
    for family in (classifiers, regressors, preprocessors, boosters, benchmarks):
        for name, proto, rows in family():
            (draft / f"{name}.onnx").write_bytes(proto.SerializeToString())
            np.save(draft / f"{name}.npy", rows)
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)


if __name__ == "__main__":
    main()
