"""An unchanged script where processes start from a fork server, as they do by default from Python 3.14 on."""

from testing.processes import run_script

SCRIPT = """
    import io, multiprocessing, torch
    from torch import nn

    class Lines(torch.utils.data.Dataset):
        def __init__(self):
            self.inputs = torch.linspace(-1, 1, 64 * 4).reshape(4, 64).t()
        def __len__(self):
            return 64
        def __getitem__(self, index):
            assert torch.utils.data.get_worker_info().num_workers == 2
            return self.inputs[index], self.inputs[index].sum(0, keepdim=True) * 3

    def fill(shared):
        shared.fill_(7)

    if __name__ == "__main__":
        multiprocessing.set_start_method("forkserver")
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 512), nn.Tanh(), nn.Linear(512, 512), nn.Linear(512, 1))
        optimizer, losses = torch.optim.Adam(model.parameters(), 1e-4), []
        loader = torch.utils.data.DataLoader(Lines(), 16, True, num_workers=2, persistent_workers=True)
        for _ in range(60):
            for inputs, targets in loader:
                optimizer.zero_grad()
                loss = nn.functional.mse_loss(model(inputs), targets)
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
        torch.save(model.state_dict(), file := io.BytesIO())
        loaded = torch.load(io.BytesIO(file.getvalue()))
        shared = torch.zeros(2).share_memory_()
        child = torch.multiprocessing.Process(target=fill, args=(shared,))
        child.start()
        child.join()
        print(losses[-1] < losses[0] / 100, torch.report().compiled_runs > 0, shared.tolist() == [7, 7],
              all(torch.equal(loaded[name], item) for name, item in model.state_dict().items()))
"""


def test_training_with_workers_saving_and_sharing(tmp_path):
    done = run_script(tmp_path, SCRIPT, PYTHONWARNINGS="error::DeprecationWarning")
    assert (done.stdout.split(), done.stderr) == (["True"] * 4, "")
