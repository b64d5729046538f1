"""kornia's and torchaudio's functions, with their gradients."""

import pytest

thorough = pytest.mark.thorough
SHORT = "n_fft=64, hop_length=32"


def calls(quick, others):
    """The first ones run in float32 every time. The others are more sensitive to rounding, and run in float64."""
    return pytest.mark.parametrize("call, dtype", [
        *((call, "float32") for call in quick), *(pytest.param(call, "float64", marks=thorough) for call in others)])


@calls(["color.rgb_to_grayscale(x)", "filters.gaussian_blur2d(x, (3, 3), (1.5, 1.5))", "filters.sobel(x)",
        "geometry.rotate(x, torch.tensor([10.0, 40.0]))", "morphology.dilation(x, torch.ones(3, 3))",
        "losses.focal_loss(x, y, 0.5, reduction='mean')", "losses.ssim_loss(x, x.flip(0), 5)",
        "augmentation.AugmentationSequential(augmentation.RandomHorizontalFlip(), "
        "augmentation.RandomAffine(20, p=1))(x)"],
       ["color.rgb_to_hsv(x)", "color.rgb_to_lab(x)", "filters.canny(x)", "filters.median_blur(x, 3)",
        "filters.bilateral_blur(x, 3, 0.1, (1.0, 1.0))", "enhance.equalize_clahe(x.detach(), grid_size=(2, 2))",
        "enhance.adjust_hue(x, 0.5)", "geometry.resize(x, (9, 7), antialias=True)", "geometry.pyrdown(x)",
        "geometry.warp_perspective(x, geometry.get_perspective_transform(x[:, 0, :4, :2] * 16, "
        "x[:, 0, :4, :2] * 15), (8, 8))",
        "geometry.axis_angle_to_rotation_matrix(x[:, :, 0, 0])",
        "geometry.find_homography_dlt(x[:, 0, :, :2], x[:, 1, :, :2])",
        "losses.dice_loss(x, y)", "losses.total_variation(x)", "feature.harris_response(x)",
        "feature.SIFTDescriptor(16)(x[:, :1])", "contrib.distance_transform((x > 0.8).double())",
        "torch.vmap(filters.sobel)(x[None])", "augmentation.RandomResizedCrop((8, 8))(x)",
        "augmentation.ColorJitter(0.2, 0.2, 0.2, 0.1)(x)", "augmentation.RandomErasing(p=1)(x)"])
def test_kornia(sides, call, dtype):
    sides.agree("media.on_images", call, dtype)


@calls([f"T.MelSpectrogram({SHORT}, n_mels=8)(x)", "T.Resample(16000, 12000)(x)",
        f"T.MFCC(n_mfcc=4, melkwargs=dict({SHORT}, n_mels=8))(x)", "F.lowpass_biquad(x, 16000, 3000)",
        f"T.TimeMasking(5)(T.FrequencyMasking(9)(T.Spectrogram({SHORT})(x)))"],
       ["F.overdrive(x)", f"T.InverseSpectrogram({SHORT})(T.Spectrogram({SHORT}, power=None)(x))",
        f"T.AmplitudeToDB(top_db=40)(T.Spectrogram({SHORT})(x))", "T.MuLawEncoding()(x)",
        f"T.GriffinLim({SHORT}, n_iter=2, rand_init=False)(T.Spectrogram({SHORT})(x))",
        f"T.TimeStretch(32, 33, 1.3)(T.Spectrogram({SHORT}, power=None)(x))", "T.ComputeDeltas()(x)",
        f"F.pitch_shift(x, 200, 2, {SHORT}, window=torch.hann_window(64))", "T.Fade(50, 50)(x)",
        "T.FFTConvolve()(x, x[:, :9])", "T.AddNoise()(x, x.flip(0), x[:, 0])", "T.Speed(200, 1.1).double()(x)[0]",
        "T.SlidingWindowCmn(10, 2)(x.view(2, 30, 20))",
        "F.filtfilt(x, 1 + x[:, :3] / 4 - torch.arange(3) / 2, x[:, 3:6])",
        "T.Preemphasis()(x) + T.Deemphasis()(x)", "torchaudio.compliance.kaldi.fbank(x[:1], num_mel_bins=8)",
        "torchaudio.models.Conformer(20, 2, 8, 1, 3)(x.view(2, 30, 20), torch.tensor([30, 20]))"])
def test_torchaudio(sides, call, dtype):
    sides.agree("media.on_sounds", call, dtype)
