"""Fits a small network to y = sin(x) with DistributedDataParallel. Nothing here is particular to Muster."""
import os

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(rank)  # each rank draws its own samples; DistributedDataParallel copies rank 0's first weights

model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1)))
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for step in range(301):
    x = torch.rand(64, 1) * 6 - 3
    loss = nn.functional.mse_loss(model(x), torch.sin(x))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank == 0 and step % 100 == 0:
        print(f"step {step}: loss {loss.item():.4f}", flush=True)

weights = sum(p.sum().item() for p in model.parameters())
print(f"rank {rank} of {world} in {os.environ.get('MUSTER_CLUSTER')}: loss {loss.item():.4f}, weights {weights:.6f}")
dist.destroy_process_group()
