import numpy as np
import pytest

from chronolens.data.generated import VaryingShortcut
from chronolens.data.links import LinkData
from chronolens.errors import ConfigError


def test_the_bridge_is_as_reliable_as_each_period_asks():
    data = LinkData(VaryingShortcut, reliability=[1.0, 0.6], test_reliability=0.1)
    data.load()
    bridge, history = data.table.schema.lookup(["bridge"])[0].item(), data.past.history
    train = data.examples("train").links
    assert (
        data.sampler("train")
        .draw(train[:, 0], 2, np.random.default_rng(1))
        .dst[:, 1]
        .equal(train.dst[:, 1])
    )
    half = len(train) // 2
    parts = train[:half], train[half:], data.examples("val").links, data.examples("test").links
    for links, share in zip(parts, (1.0, 0.6, 0.8, 0.1), strict=True):
        last = history.between(links.dst * 0 + bridge, links.dst, links.time, 1)
        true, false = (last.real & (last.age <= 600))[..., 0].float().mean(0)
        assert (true, false) == pytest.approx((share, 1 - share), abs=0.04)


@pytest.mark.parametrize(
    "option", [{"reliability": 0.5}, {"reliability": [2]}, {"test_reliability": "x"}]
)
def test_a_bad_reliability_is_named(option):
    with pytest.raises(ConfigError, match="reliability"):
        VaryingShortcut(**option)
