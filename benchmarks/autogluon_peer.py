"""AutoGluon's tree models, bagged over five folds, for `large_tables.py`.

It runs in an environment of its own, made with
`pip install 'autogluon.tabular[lightgbm,catboost,xgboost]'`. Leave Ray out: it contacts cloud
metadata addresses when it starts.
"""

import sys

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

folder, label = sys.argv[1:]
predictor = TabularPredictor(
    label, problem_type="regression", eval_metric="mae", path=f"{folder}/model", verbosity=0
).fit(
    pd.read_csv(f"{folder}/train.csv"),
    hyperparameters={name: {} for name in ("GBM", "CAT", "XGB", "RF", "XT")},
    num_bag_folds=5,
    num_cpus=1,
    ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
)
np.savetxt(f"{folder}/predicted.txt", predictor.predict(pd.read_csv(f"{folder}/test.csv")))
