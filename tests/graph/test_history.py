import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from chronolens.graph import Features, History, Links, NodeFeatures, Queries, Scores, Stream
from chronolens.graph.sets import distinct, find, top_share

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
node, moment = st.integers(0, 5), st.integers(0, 12)
streams = st.lists(st.tuples(node, node, moment), min_size=1, max_size=30).map(
    lambda events: sorted(events, key=lambda event: event[2])
)
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def history_of(events):
    src, dst, time = torch.tensor(events).T
    return History.of(Stream.of(src.contiguous(), dst.contiguous(), time.double()))


def scan(events, wanted, before, n, weights):
    """The last n wanted events by a plain scan, less the removed ones."""
    ids = [
        i for i, (src, dst, time) in enumerate(events) if time < before and wanted(src, dst, time)
    ]
    return [i for i in ids[::-1][:n] if weights.get(i, 1) > 0]


@pytest.mark.parametrize("place", DEVICES)
@seeded
@given(
    events=streams,
    u=st.integers(0, 7),
    v=node,
    start=moment,
    now=moment,
    n=st.integers(1, 8),
    weights=st.dictionaries(st.integers(0, 29), st.sampled_from([0.0, 0.5, 1.0])),
)
def test_every_read_equals_a_scan(place, events, u, v, start, now, n, weights):
    history = history_of(events)
    if weights:
        history = history.weighted(
            torch.tensor([list(weights)]), torch.tensor([list(weights.values())])
        )
    history = history.to(place)
    src, dst = torch.tensor([u], device=place), torch.tensor([v], device=place)
    since, time = torch.tensor([[start], [now]], dtype=torch.float64, device=place)
    reads = [
        (history.recent(src, time, n), lambda s, d, t: u in (s, d), u),
        (history.between(src, dst, time, n), lambda s, d, t: {s, d} == {u, v}, u),
        (history.between(src, dst, time, n, directed=True), lambda s, d, t: (s, d) == (u, v), u),
        (history.span(since, time, n), lambda s, d, t: t >= start, None),
    ]
    for read, wanted, viewer in reads:
        ids = scan(events, wanted, now, n, weights)
        outgoing = [viewer in (None, events[i][0]) for i in ids]
        padding = n - len(ids)
        assert read.id[0].tolist() == ids + [-1] * padding
        assert read.weight[0].tolist() == [weights.get(i, 1) for i in ids] + [0] * padding
        assert read.age[0].tolist() == [now - events[i][2] for i in ids] + [0] * padding
        assert read.outgoing[0].tolist() == outgoing + [False] * padding
        partners = [events[i][int(out)] for i, out in zip(ids, outgoing, strict=True)]
        assert read.partner[0].tolist() == partners + [-1] * padding


@pytest.mark.parametrize("edit", ["without", "only"])
@seeded
@given(events=streams, now=moment, n=st.integers(1, 4), seed=st.integers(0, 99))
def test_deleting_equals_a_stream_without_those_events(edit, events, now, n, seed):
    generator, whole = torch.Generator().manual_seed(seed), history_of(events)
    listed = torch.randint(-1, len(events), (2, seed % 40), generator=generator)  # with repeats
    src, dst = torch.randint(6, (2, 2, 3), generator=generator)
    time = torch.tensor([[now], [13]]).double()

    def reads(history, src, dst, time):
        return [
            history.recent(src, time, n),
            history.between(src, dst, time, n),
            history.between(src, dst, time, n, directed=True),
            history.span(time - 6, time, n),
        ]

    edited = getattr(whole, edit)(listed)
    for query in range(2):
        kept = torch.isin(torch.arange(len(events)), listed[query]) == (edit == "only")
        count = int((kept & (whole.stream.time < time[query])).sum())
        assert edited.count_before(time)[query] == count
        ids = kept.nonzero().flatten()
        assert edited.event_at(torch.arange(len(ids)).expand(2, -1))[query].equal(ids)
        if not kept.any():
            assert not any(read.real[query].any() for read in reads(edited, src, dst, time))
            continue
        plain = reads(History.of(whole.stream.select(kept)), src[query], dst[query], time[query])
        for found, wanted in zip(reads(edited, src, dst, time), plain, strict=True):
            assert found.id[query].equal(ids[wanted.id].masked_fill(~wanted.real, -1))
            for field in ("partner", "outgoing", "age", "weight"):
                assert getattr(found, field)[query].equal(getattr(wanted, field))


def test_a_self_loop_appears_once():
    history = history_of([(0, 1, 1), (1, 0, 2), (0, 0, 3)])
    assert history.recent(torch.tensor([0]), torch.tensor([9.0]).double(), 4).id.tolist() == [
        [2, 1, 0, -1]
    ]


def test_a_hubs_past_is_as_it_was_after_its_future_has_been_read():
    history = history_of([(0, 1 + i % 5, i) for i in range(1000)])
    history.recent(torch.zeros(1000, dtype=torch.long), torch.arange(1000.0).double(), 20)
    assert history.recent(torch.tensor([0]), torch.tensor([49.0]).double(), 3).id.tolist() == [
        [48, 47, 46]
    ]


def test_each_query_has_its_own_edits_and_gradients_reach_them():
    history = history_of([(0, 1, 1), (0, 2, 2)])
    weight = torch.tensor([[0.0], [0.5]], requires_grad=True)
    edited = history.weighted(torch.tensor([[1], [0]]), weight)
    read = edited.recent(torch.tensor([0, 2, 0, 2]), torch.full((4,), 5.0).double(), 2)
    assert read.id.tolist() == [[0, -1], [-1, -1], [1, 0], [1, -1]]
    read.weight.sum().backward()
    assert weight.grad[1] == 1


def test_an_unsorted_stream_is_refused():
    with pytest.raises(ValueError, match="sorted"):
        history_of([(0, 1, 2), (0, 1, 1)])


def test_queries_share_endpoints_and_give_their_links_back():
    links = Links(
        torch.tensor([3, 3, 3]), torch.tensor([1, 2, 1]), torch.tensor([5.0, 5, 7]).double()
    )
    shared, separate = Queries.of(links), Queries.separate(links)
    assert (len(shared.node), len(separate.node)) == (5, 6)
    for back in (shared.links, separate.links):
        assert (
            back.src.equal(links.src) and back.dst.equal(links.dst) and back.time.equal(links.time)
        )


def test_node_features_are_those_in_force_at_the_time():
    table = Features.unscaled(torch.tensor([[1.0], [2.0], [3.0], [4.0]]))
    features = NodeFeatures(table, torch.tensor([-torch.inf, 10]).double())
    read = features.at(torch.tensor([1, 1, -1, 2]), torch.tensor([9.0, 10, 10, 10]).double())
    assert read.flatten().tolist() == [2, 4, 0, 0]


rows = st.lists(st.integers(-1, 6), min_size=1, max_size=12)


@seeded
@given(ids=rows, among=rows)
def test_set_operations_equal_pythons(ids, among):
    slot, found = find(torch.tensor([ids]), torch.tensor([among]))
    assert slot[found].tolist() == [among.index(i) for i in ids if i >= 0 and i in among]
    wanted = distinct(torch.tensor([among]))
    assert [i for i in wanted[0].tolist() if i >= 0] == sorted(set(among) - {-1}, reverse=True)
    totals = Scores(torch.tensor([ids]), torch.ones(1, len(ids))).of(wanted)
    assert totals[0].tolist() == [ids.count(i) * (i >= 0) for i in wanted[0].tolist()]


@pytest.mark.parametrize(
    ("share", "count", "kept"), [(0.4, 1, 1), (0.4, 6, 3), (0.6, 5, 3), (0.4, 0, 0)]
)
def test_top_share_rounds_up_and_ignores_padding(share, count, kept):
    chosen = top_share(torch.arange(8.0), torch.arange(8) < count, share)
    assert chosen.nonzero().flatten().tolist() == list(range(count - kept, count))
