"""Network cameras on the loopback address, each with a fault that real ones have."""

import base64
import contextlib
import re
import socketserver
import ssl
import struct
import subprocess
import threading
import time

from scenes import FFMPEG


def encode(*flags):
    """Three seconds of a test picture, at ten frames each, as bytes."""
    source = ["-f", "lavfi", "-i", "testsrc=size=64x48:rate=10:duration=3"]
    command = [FFMPEG, "-loglevel", "error", *source, *flags, "-"]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def flv_with_sound_first():
    """Its first second has only sound, and as in a live stream no metadata lists the video."""
    sound = ["-f", "lavfi", "-i", "sine=duration=4:sample_rate=44100", "-c:a", "aac"]
    video = ["-vf", "setpts=PTS+1/TB", "-fps_mode", "passthrough", "-c:v", "flv"]
    return encode(*sound, *video, "-flvflags", "no_metadata", "-f", "flv")


def self_signed(folder):
    """Returns a server's context, and the path of its certificate."""
    key, certificate = folder / "key.pem", folder / "the camera's.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], capture_output=True, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate


@contextlib.contextmanager
def camera(talk, tls=None):
    """Gives the host and port. `talk` has each connection, until the other end leaves."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError, EOFError), contextlib.ExitStack() as stack:
                link = self.request
                if tls:
                    link = stack.enter_context(tls.wrap_socket(link, server_side=True))
                talk(stack.enter_context(link.makefile("rwb", buffering=0)))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def read_request(link):
    request = b""
    while not request.endswith(b"\r\n\r\n"):
        line = link.readline()
        if not line:
            raise EOFError
        request += line
    return request.decode()


def http(body):
    def talk(link):
        read_request(link)
        link.write(b"HTTP/1.1 200 OK\r\n\r\n")
        for start in range(0, len(body), 1024):
            link.write(body[start : start + 1024])
        link.read(1)

    return talk


def rtsp_without_udp():
    """It agrees to UDP, but sends nothing that way, as if a firewall took it."""
    raw = encode("-c:v", "libx264", "-g", "1", "-tune", "zerolatency", "-f", "h264")
    units = [unit.rstrip(b"\0") for unit in raw.split(b"\0\0\1")[1:]]
    sets = ",".join(base64.b64encode(unit).decode() for unit in units[:2])
    description = (
        "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
        f"a=rtpmap:96 H264/90000\r\na=fmtp:96 sprop-parameter-sets={sets}\r\na=control:1\r\n"
    )

    def talk(link):
        transport, request = "", ""
        while not request.startswith("PLAY") or "TCP" not in transport:
            request = read_request(link)
            fields = dict(re.findall(r"^([\w-]+): (.*)\r$", request, re.MULTILINE))
            transport = fields.get("Transport", transport)
            body = description if request.startswith("DESCRIBE") else ""
            reply = f"RTSP/1.0 200 OK\r\nCSeq: {fields['CSeq']}\r\nSession: 1\r\n"
            reply += f"Transport: {transport}\r\n" if "Transport" in fields else ""
            link.write(f"{reply}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        pictures = [unit for unit in units if unit[0] & 31 == 5]
        for number, unit in enumerate(pictures):
            packet = struct.pack(">BBHII", 0x80, 0x80 | 96, number, 9000 * number, 1) + unit
            link.write(b"$\0" + struct.pack(">H", len(packet)) + packet)
            time.sleep(0.02)

    return talk
