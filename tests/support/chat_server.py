"""Chat services on loopback: a real small model behind llama.cpp, and a stand-in that answers as it is told."""

import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import requests

from harness.cluster.engine import packages
from harness.cluster.engine.docker import free_port

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def llama_server(folder, key):
    """The base URL of llama.cpp's server, which wants `key`."""
    programs = packages.install("llama.cpp", ["llama.cpp * cpu*"]) / "bin"
    _write_gguf(folder / "model.gguf")
    url = f"http://127.0.0.1:{(port := free_port())}"
    options = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "2048", "--parallel", "1", "--threads", "1"]
    with (folder / "server.log").open("wb") as log:
        command = [programs / "llama-server", "--model", folder / "model.gguf", "--n-predict", "16", *options]
        server = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | {"LLAMA_API_KEY": key})
    try:
        deadline = time.monotonic() + 120
        while not _is_ready(url):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()
            time.sleep(0.1)
        yield f"{url}/v1"
    finally:
        server.kill()
        server.wait()
        (folder / "model.gguf").unlink()


def _is_ready(url):
    try:
        return requests.get(f"{url}/health", timeout=5).ok
    except requests.RequestException:
        return False


def _write_gguf(path):
    """The model in llama.cpp's format. Its own converter would need PyTorch."""
    import gguf
    import safetensors
    from huggingface_hub import snapshot_download

    source = Path(snapshot_download(CHAT_MODEL, allow_patterns=["*.json", "merges.txt", "model.safetensors"]))
    config, vocabulary = (json.loads((source / name).read_bytes()) for name in ("config.json", "vocab.json"))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if token.startswith("<|") else "NORMAL"] for token in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in safetensors.deserialize((source / "model.safetensors").read_bytes()):
        # bfloat16 is the upper half of a float32.
        weights = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(np.float32)
        weights = weights.reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring rows, not a head's two halves.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        stored = weights.astype(np.float16) if weights.ndim == 2 else weights
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def stand_in(answer):
    """Yields a base URL and the requests so far. `answer(body)` gives a text, or a status, headers and a body."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append({"path": self.path, "key": self.headers["Authorization"], "body": body})
            reply = answer(body)
            if isinstance(reply, str):
                reply = 200, {}, {"choices": [{"message": {"content": reply}, "finish_reason": "stop"}]}
            status, headers, content = reply[0], reply[1], json.dumps(reply[2]).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(content))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", received
        finally:
            server.shutdown()
