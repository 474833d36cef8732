from hypothesis import given
from hypothesis import strategies as st

from hilum.domain.shard import digest
from hilum.runtime.cache import ContentCache
from hilum.runtime.store import FolderStore


@given(st.lists(st.lists(st.binary(max_size=5), min_size=1, max_size=6), min_size=1, max_size=3), st.data())
def test_values_come_back_in_the_order_asked_from_any_shards(tmp_path_factory, shards, data):
    cache, stored = ContentCache(FolderStore(tmp_path_factory.mktemp("cache")), "values"), {}
    for values in shards:
        shard = {digest(str(number)): value for number, value in enumerate(values, len(stored))}
        cache.put(shard)
        stored |= shard
    for keys in (list(stored), data.draw(st.lists(st.sampled_from(list(stored))))):
        assert cache.get(keys) == [stored[key] for key in keys]
