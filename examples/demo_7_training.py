"""
Evaluating and fine-tuning
==========================

The weights never saw salt-and-pepper noise. A few steps of deepinv's Trainer with the paper's losses teach them, and
``dinv.test`` measures it on another picture. For a real run, use ``curvpnp train``.
"""

import deepinv as dinv
import torch
from skimage import data
from torch.utils.data import DataLoader, Subset
from torchvision.transforms.functional import to_tensor

from deepinv_curvpnp import CUNet
from deepinv_curvpnp.training import BlindDenoising, Crops, DenoisingLoss, NoiseEstimationLoss

torch.manual_seed(0)
physics = dinv.physics.Denoising(dinv.physics.SaltPepperNoise(p=0.02, s=0.02))
x = to_tensor(data.chelsea())[None, :, 60:220, 130:370]
y = physics(x)
held_out = DataLoader(dinv.datasets.TensorDataset(x=x, y=y, use_dict_output=True))
model, images = BlindDenoising(CUNet()), {"measurement": y}


def evaluate(name):
    score = dinv.test(model, held_out, physics, verbose=False)["PSNR"]
    with torch.no_grad():
        images[f"{name}, {score:.1f} dB"] = model(y, physics)


evaluate("as shipped")
crops = Crops([to_tensor(data.astronaut()), to_tensor(data.coffee())], patch=32)
dinv.Trainer(
    model,
    physics,
    optimizer=torch.optim.Adam(model.parameters(), lr=3e-4),
    train_dataloader=DataLoader(Subset(crops, range(320)), batch_size=4),
    losses=[NoiseEstimationLoss(), DenoisingLoss()],
    epochs=1,
    online_measurements=True,
    device="cpu",
    non_blocking_transfers=False,
    save_path=None,
    verbose=False,
).train()
evaluate("fine-tuned")
dinv.utils.plot(images, rescale_mode="clip", figsize=(12, 3.2))
