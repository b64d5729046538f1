"""Each of torchvision's transforms, spelt for `cases.image_transforms.apply`."""

# In both versions, for every kind of input.
ANY_INPUT = """
    CenterCrop(12) CenterCrop(32) Resize(9) Resize((31,40)) Resize((9,11),BICUBIC) Resize((9,11),antialias=False)
    Resize((13,37),NEAREST) Resize((13,37),NEAREST_EXACT) Pad(2,fill=1) Pad((1,2),padding_mode="reflect")
    Pad(2,padding_mode="edge") Pad(2,padding_mode="symmetric") RandomCrop(16,padding=2) RandomResizedCrop(12)
    RandomHorizontalFlip() RandomVerticalFlip() RandomRotation(40) RandomRotation(40,BILINEAR,expand=True)
    RandomAffine(20,(.1,.1),(.8,1.2),10,BILINEAR,fill=1) RandomPerspective(p=1) ElasticTransform(9.,2.)
    ColorJitter(.4,.4,.4,.2) Grayscale(3) RandomGrayscale(1) GaussianBlur(5) RandomInvert(1) RandomSolarize(.5,1)
    RandomAdjustSharpness(2,1) RandomAutocontrast(1) RandomChoice([Pad(1),CenterCrop(5)])
    RandomOrder([Pad(1),CenterCrop(5)]) RandomApply([Pad(1)])
""".split()
# For images of bytes alone.
BYTES = """
    RandomEqualize(1) RandomPosterize(3,1) AutoAugment() TrivialAugmentWide() FiveCrop(8) TenCrop(8)
""".split()
# For bytes too. Their strengths are decimal fractions, which put some pixels on the very border between two levels.
ROUNDED = ["RandAugment()", "even(AugMix)"]
FLOATS = """
    Normalize([.5,.4,.3],[.2,.3,.4]) RandomErasing(1) RandomErasing(1,value="random") ToPILImage()
    ConvertImageDtype(torch.uint8) LinearTransformation(torch.eye(1680).flip(0),torch.ones(1680))
""".split()
VERSION_2_SAMPLES = """
    RandomZoomOut(p=1) ScaleJitter((16,16)) RandomShortestSize(12) RandomResize(10,16) RandomPhotometricDistort()
    RandomChannelPermutation() GaussianNoise() ClampBoundingBoxes() ClampKeyPoints() ToPureTensor() RGB()
    ToDtype(torch.float64,scale=True)
""".split()

CASES = [
    *((version, source, kind) for version in (1, 2) for sources, kinds in (
        (ANY_INPUT, ("pil", "uint8", "float")), (BYTES, ("pil", "uint8")), (FLOATS, ("float",)),
        (["PILToTensor()", "ToTensor()"], ("pil",)), (["ConvertImageDtype(torch.float32)"], ("uint8",)))
      for source in sources for kind in kinds),
    *((2, source, "sample") for source in ANY_INPUT + VERSION_2_SAMPLES if "padding_mode" not in source),
    (2, "ToImage()", "pil"),
    *((2, source, "boxes") for source in ('ConvertBoundingBoxFormat("CXCYWH")',
                                          "Compose([RandomIoUCrop(),SanitizeBoundingBoxes()])")),
]
