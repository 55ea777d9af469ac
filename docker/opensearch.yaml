# A throwaway OpenSearch for tuning. Without relay.yaml, every account on this machine can use it.
#   docker compose --file docker/opensearch.yaml up --detach --wait
name: bm25-harness-opensearch
services:
  opensearch:
    image: opensearchproject/opensearch:${ENGINE_VERSION:-3.5.0}
    environment:
      cluster.name: ${ENGINE_CLUSTER_NAME:-bm25-harness}
      discovery.type: single-node
      http.host: ${ENGINE_HTTP_HOST:-0.0.0.0}
      transport.host: 127.0.0.1
      cluster.routing.allocation.disk.threshold_enabled: "false"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms${ENGINE_HEAP:-1g} -Xmx${ENGINE_HEAP:-1g}
    ports:
      - 127.0.0.1:${ENGINE_PORT:-9200}:${ENGINE_INNER_PORT:-9200}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=2s"]
      interval: 3s
      timeout: 5s
      retries: 20
      start_period: 2m
