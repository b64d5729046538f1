"""One small member of each family of image models."""

# Classifiers: the name of a builder or a class -> (side of the image, options).
TORCHVISION = {
    "alexnet": (64, {}), "convnext_tiny": (32, {}), "efficientnet_b0": (64, {}),
    "googlenet": (64, {"init_weights": True}), "inception_v3": (107, {"init_weights": True, "aux_logits": False}),
    "mnasnet0_5": (64, {}), "mobilenet_v2": (64, {"width_mult": 0.25}), "mobilenet_v3_small": (64, {}),
    "regnet_y_400mf": (64, {}), "resnet18": (64, {}), "shufflenet_v2_x0_5": (64, {}), "squeezenet1_1": (48, {}),
    "DenseNet": (64, {"growth_rate": 8, "block_config": (2, 2, 2, 2), "memory_efficient": True}),
    "SwinTransformer": (40, {"patch_size": [4, 4], "embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4],
                             "window_size": [3, 3]}),
    "VisionTransformer": (32, {"image_size": 32, "patch_size": 8, "num_layers": 2, "num_heads": 2, "hidden_dim": 16,
                               "mlp_dim": 32}),
}
TIMM = {
    "test_vit": (32, {"img_size": 32}), "test_convnext": (32, {}), "test_efficientnet": (64, {}),
    "test_nfnet": (64, {}), "test_byobnet": (64, {}), "test_resnet": (64, {}), "test_mambaout": (32, {}),
    "deit_tiny_distilled_patch16_224": (32, {"img_size": 32, "depth": 2}),
    "beit_base_patch16_224": (32, {"img_size": 32, "depth": 2, "embed_dim": 48}),
    "eva02_tiny_patch14_224": (28, {"img_size": 28, "depth": 2}),
    "cait_xxs24_224": (32, {"img_size": 32, "depth": 2}),
    "xcit_nano_12_p16_224": (32, {"depth": 2}),
    "mixer_s32_224": (64, {"img_size": 64}),
    "poolformer_s12": (32, {}),
    "pvt_v2_b0": (64, {"depths": (1, 1, 1, 1)}),
    "convnextv2_atto": (32, {"depths": (1, 1, 1, 1)}),
    "maxvit_pico_rw_256": (64, {"img_size": 64}),
    "mobilevit_xxs": (64, {}), "edgenext_xx_small": (64, {"depths": (1, 2, 2, 2)}),
    "levit_128s": (64, {"img_size": 64, "depth": (1, 1, 1)}),
    "ghostnet_050": (64, {}), "resnest14d": (64, {}), "dla46_c": (64, {}), "repvgg_a0": (64, {}),
    "focalnet_tiny_srf": (32, {}),
    "hiera_tiny_224": (64, {"img_size": (64, 64), "stages": (1, 1, 1, 1), "embed_dim": 16}),
    "sequencer2d_s": (28, {"img_size": 28, "layers": (1, 1, 1, 1)}),
    "tf_mobilenetv3_small_minimal_100": (64, {}),
}
# torchvision's models for other tasks: name -> (the shape of each input, options).
_DETECTOR = {"weights_backbone": None, "num_classes": 3}
OTHER_TASKS = {
    "lraspp_mobilenet_v3_large": ([(2, 3, 48, 48)], {"weights_backbone": None}),
    "deeplabv3_mobilenet_v3_large": ([(2, 3, 48, 48)], {"weights_backbone": None}),
    "ssdlite320_mobilenet_v3_large": ([(2, 3, 64, 64)], _DETECTOR),
    "retinanet_resnet50_fpn": ([(2, 3, 64, 64)], {**_DETECTOR, "min_size": 64}),
    "mc3_18": ([(2, 3, 2, 32, 32)], {}),
    "raft_small": ([(1, 3, 128, 128)] * 2, {}, "float32"),  # it makes float32 grids of its own
}
