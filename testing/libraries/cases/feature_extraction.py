"""Inner results of torchvision's and timm's models, through `torch.fx`."""

import copy
import io

import timm
import torch
from torchvision.models import feature_extraction

from testing.libraries.cases.image_models import build, digest, gradients, prepared


def reloaded(extractor):
    """PyTorch overflows its stack when it pickles a long extractor, so its side takes a copy."""
    if "torchshim" not in torch.__version__:
        return copy.deepcopy(extractor).eval()  # torchvision puts every deep copy in training mode
    file = io.BytesIO()
    torch.save(extractor, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def features(library, name, size, options):
    """The names of the nodes, and for three of them a pass in each mode through an extractor and its copies."""
    model, draw = prepared(build(library, name, options))
    tools = timm.layers if library == "timm" else feature_extraction
    names = tools.get_graph_node_names(model)
    layers = {path for path, module in model.named_modules() if isinstance(module, (torch.nn.Conv2d, torch.nn.Linear))}
    common = [item for item in names[1] if item in layers and item in names[0]]
    extractor = tools.create_feature_extractor(model, [common[0], common[len(common) // 2], common[-1]]).double()
    images, copies = draw(2, 3, size, size).double(), (copy.deepcopy(extractor.eval()), reloaded(extractor))
    outputs = {f"{place} {key}": item for place, twin in enumerate(copies) for key, item in twin(images).items()}
    outputs.update(extractor.train()(images))
    sum(item.square().mean() for item in outputs.values()).backward()
    return (names, list(extractor.state_dict())), {"float64": {
        "outputs": {key: digest(item) for key, item in outputs.items()}, "gradients": gradients(extractor)}}
