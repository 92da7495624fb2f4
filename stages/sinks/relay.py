"""A program that copies H.264 from its input to a server or an HLS playlist, and adds silence.

It is a process because PyAV connects with the interpreter's lock held, and cannot time out a write.
Its orders come in the environment, since any user can read a command line. It writes a dot for each frame
sent, and then the cause if it fails. It imports nothing of framewire, to start quickly.
"""

import errno
import json
import os
import shutil
import signal
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import av

ORDERS = "FRAMEWIRE_RELAY"
PATIENCE = 5  # seconds for a connection or a write, after which the kernel ends this process
SAMPLE_RATE, SAMPLES = 48_000, 1024
UNSENT = 1 << 16  # bytes that may wait in the kernel
CAUSES: dict[int | None, str] = {
    errno.EIO: "the host is unknown, hung up or refused the key",  # FFmpeg has one code for these
    errno.EPIPE: "it hung up",
}


def relay(url: str, format: str, options: dict[str, str], audio: bool, folder: str) -> None:
    probing = {"probesize": "32", "fpsprobesize": "0", "strict": "experimental"}
    source = av.open("pipe:0", format="nut", container_options=probing)
    if format == "hls":
        os.chdir(folder)  # the muxer would take a % in the path for a pattern
        _sweep(Path(url), options["hls_segment_filename"].partition("%")[0])
    elif url.startswith(("rtmps:", "rtsps:")):
        import certifi  # FFmpeg looks for authorities where the machine that built it had them

        options |= {"tls_verify": "1", "ca_file": os.environ.get("SSL_CERT_FILE") or certifi.where()}
    target = av.open(url, "w", format, container_options=options)
    video = target.add_stream_from_template(source.streams.video[0])
    sound = target.add_stream("aac", SAMPLE_RATE, layout="stereo") if audio else None
    silence = av.AudioFrame("fltp", "stereo", SAMPLES)
    silence.sample_rate, samples = SAMPLE_RATE, 0
    for plane in silence.planes:
        plane.update(bytes(plane.buffer_size))
    signal.alarm(PATIENCE * (format != "hls"))
    if "ca_file" in options:
        _check_certificate(url, options["ca_file"])
    target.start_encoding()
    signal.alarm(0)
    _keep_sockets_short()
    packet: Any
    for packet in source.demux():
        if not packet.size:
            break
        if format == "hls" and packet.is_keyframe:
            _demand_room()
        signal.alarm(PATIENCE * (format != "hls"))
        # The muxer holds a picture until it has later sound, and the encoder is two frames behind.
        while sound and samples <= packet.pts * packet.time_base * SAMPLE_RATE + 3 * SAMPLES:
            silence.pts, samples = samples, samples + SAMPLES
            target.mux([each for each in sound.encode(silence) if (each.pts or 0) >= 0])
        packet.stream = video
        target.mux(packet)
        signal.alarm(0)
        with suppress(BrokenPipeError):
            os.write(1, b".")
    signal.alarm(PATIENCE)
    target.close()


def _check_certificate(url: str, authorities: str) -> None:
    """FFmpeg would not say that it is the cause, and through PyAV 17 does not check an RTMPS server's."""
    parts, context = urlsplit(url), ssl.create_default_context(cafile=authorities)
    port = parts.port or (443 if parts.scheme == "rtmps" else 322)
    context.wrap_socket(
        socket.create_connection((parts.hostname, port)), server_hostname=parts.hostname
    ).close()


def _keep_sockets_short() -> None:
    """Or else a slow link would queue megabytes, which is delay. FFmpeg has no option for this."""
    for descriptor in range(3, 16):
        with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT)


def _demand_room() -> None:
    """On a full disk the muxer would put an empty playlist in place of the good one."""
    usage = shutil.disk_usage(".")
    if usage.free < min(1 << 24, usage.total // 10):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _sweep(playlist: Path, prefix: str) -> None:
    """Delete the segments that an earlier relay had dropped from the playlist, but not yet from the disk."""
    listed = playlist.read_text().split() if playlist.exists() else []
    for path in Path().glob(f"{prefix}*"):
        if path.name not in listed:
            path.unlink()


if __name__ == "__main__":
    try:
        relay(**json.loads(os.environ[ORDERS]))
    except (av.FFmpegError, OSError) as error:
        cause = CAUSES.get(error.errno, error.strerror)  # the whole message has the address in it
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = f"its certificate is not trusted ({error.verify_message}). See $SSL_CERT_FILE"
        print(cause, flush=True)
        os._exit(1)  # with no goodbye to a server that may not answer
