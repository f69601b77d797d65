"""Fine-tuning ResNet-18 with exp-mse on IDRiD."""

from common import DATA, fitted, show

flags = "--encoder resnet18 --tune full --method exp-mse --optimize qwk --epochs 10"
run = fitted("resnet18", DATA / "idrid", *flags.split())
show([*run["test"], "seconds"], [[*run["test"].values(), round(run["seconds"])]])
