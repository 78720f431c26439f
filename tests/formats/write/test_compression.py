import gzip
import zlib

import numpy as np
import pytest

from tensorcli.formats.write.storage import Compression


@pytest.mark.parametrize("level", [1, 2, 9])
@pytest.mark.parametrize("size", [1, 7, 255, 65_535, 65_536, 1_000_003])
@pytest.mark.parametrize("highest", [0, 3, 255])
def test_zlib_decodes_every_gzip_level_however_little_the_data_shrinks(level, size, highest):
    data = np.random.default_rng(0).integers(0, highest, (size, 1), "u1", endpoint=True)
    assert zlib.decompress(Compression("gzip", level).encode(data)) == data.tobytes()
    assert gzip.decompress(Compression("gzip", level).encode(data, has_gzip_header=True)) == data.tobytes()
