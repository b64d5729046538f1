"""Weight averaging."""

import pytest

from testing.optim.test_lr_scheduler import EXACT, history, two_groups
from testing.oracle import agree


@pytest.mark.parametrize("options", [
    lambda swa: {}, lambda swa: {"avg_fn": swa.get_swa_avg_fn(), "use_buffers": True},
    lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.7), "device": "cpu"},
    lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
    lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7), "use_buffers": True}])
def test_averages_and_their_batch_norms(options):
    def program(torch):
        swa, model = torch.optim.swa_utils, torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
        average = swa.AveragedModel(model, **options(swa)).eval()
        for _ in range(4):
            torch.nn.init.normal_(model[0].weight)
            model(torch.randn(3, 2))
            average.update_parameters(model)
        before = {name: item.clone() for name, item in average.state_dict().items()}
        swa.update_bn([(torch.randn(3, 2), 0), torch.randn(4, 2)], average)
        return before, average.state_dict(), average(torch.ones(1, 2)), average.module[1].momentum

    agree(program)


@pytest.mark.parametrize("options", [{"anneal_epochs": 4}, {"anneal_epochs": 3, "anneal_strategy": "linear"},
                                     {"anneal_epochs": 0}])
def test_swa_schedule(options):
    agree(lambda torch: history(torch.optim.swa_utils.SWALR(two_groups(torch), [0.05, 0.3], **options), [()] * 6),
          EXACT)
