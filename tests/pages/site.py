"""A client for an explorer."""

import json
import urllib.error
import urllib.request


class Site:
    def __init__(self, url):
        self.url = url.removesuffix("/")
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(self, address, **headers):
        request = urllib.request.Request(self.url + address, headers=headers)
        try:
            with self.opener.open(request) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def panels(self, address):
        status, text = self.get(f"/api{address}")
        assert status == 200, text
        return json.loads(text)["panels"]
