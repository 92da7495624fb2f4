"""Real cameras on loopback: MediaMTX as the server, and ffmpeg looping a file into it.

with MediaServer(tmp_path, "rtsp", "hls") as server, Publisher(clip, server.url("rtsp")):
    read(server.url("hls"))
"""

import base64
import hashlib
import json
import socket
import subprocess
from contextlib import ExitStack
from urllib.parse import quote

from tests.support import wait_for

QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# As a camera encodes: no frames out of order, and a key frame every 10.
ENCODE = "-c:v libx264 -preset ultrafast -tune zerolatency -pix_fmt yuv420p -g 10"


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def certificate(folder):
    """The paths of a self-signed certificate for 127.0.0.1 and localhost, and of its key."""
    paths = folder / "camera.crt", folder / "camera.key"
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost"
    )
    names = "subjectAltName=IP:127.0.0.1,DNS:localhost"
    subprocess.run(
        [*request.split(), "-addext", names, "-out", paths[0], "-keyout", paths[1]], check=True, **QUIET
    )
    return paths


class Restartable:
    """Runs while in a `with` block. `stop` kills it, as a power cut would, and `start` brings it back."""

    process = None

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()


class MediaServer(Restartable):
    """Speaks only `protocols`, of rtsp, rtsps, rtmp, rtmps and hls, over TCP and on ports that it keeps.

    `read` and `publish` are each a (user, password) to demand; over RTSP, MediaMTX accepts no password with
    a colon, and over RTMP it wants `?user=...&pass=...`. `settings` are MediaMTX's own.
    """

    def __init__(self, folder, *protocols, read=None, publish=None, **settings):
        protocols = protocols or ("rtsp",)
        self.ports = dict(zip(protocols, free_ports(len(protocols)), strict=True))
        name = f"mediamtx-{self.ports[protocols[0]]}"
        self.log, self._settings = folder / f"{name}.log", folder / f"{name}.yml"
        ours = {f"{protocol}Address": f"127.0.0.1:{port}" for protocol, port in self.ports.items()}
        for plain in ("rtsp", "rtmp"):
            ours[plain] = plain in protocols or f"{plain}s" in protocols
            if f"{plain}s" in protocols:
                self.certificate, key = (
                    certificate(folder)
                    if "rtspServerKey" not in ours
                    else (self.certificate, ours["rtspServerKey"])
                )
                ours[f"{plain}Encryption"] = "optional" if plain in protocols else "strict"
                ours |= {f"{plain}ServerCert": str(self.certificate), f"{plain}ServerKey": str(key)}
        ours |= {"hls": "hls" in protocols, "hlsVariant": "mpegts", "hlsAlwaysRemux": True}
        ours |= {"webrtc": False, "srt": False, "rtspTransports": ["tcp"], "paths": {"all_others": {}}}
        ours["authInternalUsers"] = [_user("read", read), _user("publish", publish)]
        self._settings.write_text(json.dumps(ours | settings))

    def url(self, protocol="rtsp", path="camera", login=None):
        """`login` is a (user, password), which is percent-encoded."""
        login = f"{quote(login[0], '')}:{quote(login[1], '')}@" if login else ""
        address = f"{login}127.0.0.1:{self.ports[protocol]}/{path}"
        return f"http://{address}/index.m3u8" if protocol == "hls" else f"{protocol}://{address}"

    def start(self):
        """Returns when it listens. `log` starts afresh."""
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["mediamtx", self._settings], stdout=log, stderr=log, cwd=self.log.parent
            )

        def listens():
            assert self.process.poll() is None, self.log.read_text()
            return self.log.read_text().count("listener opened") >= len(self.ports)

        wait_for(listens)

    def has(self, path="camera"):
        """Whether anything has been published to this path since the start."""
        return f"is publishing to path '{path}'" in self.log.read_text()


def _user(action, login):
    user = {"user": "any", "permissions": [{"action": action}]}
    if login:  # in plain text MediaMTX takes only some characters
        digest = base64.b64encode(hashlib.sha256(login[1].encode()).digest()).decode()
        user |= {"user": login[0], "pass": f"sha256:{digest}"}
    return user


class Publisher(Restartable):
    """Loops a file into an RTSP or RTMP address at its own pace. It ends with the server: `start` it again.

    `options` are ffmpeg's, for the output. For an H.264 file, "-c copy" costs almost nothing.
    """

    def __init__(self, clip, url, options=ENCODE):
        output = "-f rtsp -rtsp_transport tcp" if url.startswith("rtsp") else "-f flv"
        self._command = [
            "ffmpeg",
            "-re",
            "-stream_loop",
            "-1",
            "-i",
            clip,
            *f"{options} {output}".split(),
            url,
        ]

    def start(self):
        self.stop()
        self.process = subprocess.Popen(self._command, **QUIET)
