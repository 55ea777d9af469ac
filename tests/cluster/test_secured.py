"""Against Elasticsearch's own security."""

import pytest
import trustme

from harness.cluster.client import connect
from harness.cluster.connection import Connection
from harness.cluster.engine.server import Server
from harness.cluster.indices import describe, fingerprint
from harness.util.errors import ClusterError
from tests.support import elasticsearch
from tests.support.shop import shop


@pytest.mark.slow
def test_elasticsearch_refusals_name_their_cause(tmp_path):
    authority = trustme.CA(key_type=trustme.KeyType.RSA)
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    with Server("Elasticsearch with TLS") as server:
        url = elasticsearch.start_secured(server, "9", authority)
        assert connect(Connection(url, ca_file=ca_file)).info.distribution == "elasticsearch"
        with pytest.raises(ClusterError, match="--ca-file"):
            connect(url)
        with pytest.raises(ClusterError, match="https://"):
            connect(url.replace("https", "http"))
        with pytest.raises(ClusterError, match="rejected the credentials"):
            connect(Connection(url.replace(elasticsearch.PASSWORD, "wrong-password"), ca_file=ca_file))


def test_elasticsearch_is_read_with_read_only_credentials(secured):
    reader = secured.user({"indices": [{"names": ["*"], "privileges": ["read", "view_index_metadata"]}]})
    with shop(secured.admin) as made, connect(reader) as cluster:
        assert cluster.info.release[0] == 9
        assert describe(cluster, made.alias).documents == 60
        before = fingerprint(cluster, made.alias)
        made.write("d1", {}, refresh=True)
        assert fingerprint(cluster, made.alias) != before
