"""Test doubles of Discord's webhooks and Telegram's bot API on loopback, which refuse what is past their limits.

Apprise's real plugins talk to them: only the address that each plugin has built in is replaced.
"""

import html
import json
import re
from http.server import BaseHTTPRequestHandler

from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.telegram import NotifyTelegram

from tests.support.loopback import Double

URLS = {"discord": f"discord://{'1' * 18}/{'t' * 64}", "telegram": "tgram://123456789:abcdefg_hijklmnop/1001"}
# In UTF-16 units. Telegram counts what is left once its markup is parsed.
LIMITS = {"discord": 2000, "telegram": 4096}


class Chats(Double):
    """`shown` has each service's messages. A message for which `refuses` is true gets a 500."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.shown, self.payloads = {name: [] for name in URLS}, []
        self.refuses = lambda service, text: False
        address = self.serve(Handler)
        monkeypatch.setattr(NotifyDiscord, "notify_url", f"{address}/discord")
        monkeypatch.setattr(NotifyTelegram, "notify_url", f"{address}/telegram/bot")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        chats, service = self.server.double, self.path.split("/")[1]
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = payload["content"] if service == "discord" else html.unescape(re.sub("<[^>]*>", "", payload["text"]))
        status = 200
        if not text.strip() or len(text.encode("utf-16-le")) // 2 > LIMITS[service]:
            status = 400
        elif chats.refuses(service, text):
            status = 500
        else:
            chats.shown[service].append(text)
            chats.payloads.append(payload)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"{}")
