"""diffusers."""

import diffusers
import torch

SMALL = {"block_out_channels": (8, 16), "norm_num_groups": 4, "layers_per_block": 1}


def unet():
    return diffusers.UNet2DModel(8, **SMALL, attention_head_dim=4, down_block_types=("DownBlock2D", "AttnDownBlock2D"),
                                 up_block_types=("AttnUpBlock2D", "UpBlock2D"))


def train_and_sample(folder):
    model, scheduler = unet(), diffusers.DDPMScheduler(100)
    optimizer, average, losses = torch.optim.SGD(model.parameters(), 0.05), diffusers.EMAModel(model.parameters()), []
    for _ in range(2):
        noise, times = torch.randn(2, 3, 8, 8), torch.randint(100, (2,))
        noisy = scheduler.add_noise(torch.rand(2, 3, 8, 8), noise, times)
        losses.append(torch.nn.functional.mse_loss(model(noisy, times).sample, noise))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
        average.step(model.parameters())
    average.copy_to(model.parameters())
    diffusers.DDPMPipeline(model, scheduler).save_pretrained(path := f"{folder}/{torch.__version__}")
    pipeline = diffusers.DiffusionPipeline.from_pretrained(path)
    return losses, pipeline(num_inference_steps=3, generator=torch.Generator().manual_seed(1), output_type="np").images


def text_to_image():
    """Stable Diffusion's pipeline, with guidance, from embedded prompts."""
    model = diffusers.UNet2DConditionModel(
        8, **SMALL, cross_attention_dim=8, attention_head_dim=2,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"), up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"))
    coder = diffusers.AutoencoderKL(**SMALL, down_block_types=("DownEncoderBlock2D",) * 2,
                                    up_block_types=("UpDecoderBlock2D",) * 2)
    pipeline = diffusers.StableDiffusionPipeline(coder, None, None, model, diffusers.DDIMScheduler(
        steps_offset=1, clip_sample=False), None, None, requires_safety_checker=False)
    return pipeline(prompt_embeds=torch.randn(1, 4, 8), negative_prompt_embeds=torch.randn(1, 4, 8),
                    num_inference_steps=2, output_type="np").images


def transformer():
    """The outputs and gradients of Flux's kind of model."""
    model = diffusers.FluxTransformer2DModel(
        in_channels=4, num_layers=1, num_single_layers=1, attention_head_dim=8, num_attention_heads=2,
        joint_attention_dim=8, pooled_projection_dim=8, axes_dims_rope=(2, 2, 4))
    model.enable_gradient_checkpointing()
    output = model(torch.randn(2, 6, 4), torch.randn(2, 3, 8), torch.randn(2, 8), torch.rand(2) / 100,
                   torch.randint(4, (6, 3)), torch.zeros(3, 3)).sample
    output.square().mean().backward()
    return output, [item.grad for item in model.parameters()]


def schedule(name):
    """Five steps from noise, where a fixed function stands for the model."""
    scheduler, sample = getattr(diffusers, f"{name}Scheduler")(), torch.randn(1, 3, 4, 4)
    scheduler.set_timesteps(5)
    for time in scheduler.timesteps:
        given = scheduler.scale_model_input(sample, time) if hasattr(scheduler, "scale_model_input") else sample
        sample = scheduler.step(0.9 * given + 0.1 * given.sin(), time, sample).prev_sample
    return sample / sample.abs().max(), sample.abs().max()
