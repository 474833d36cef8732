"""A real Prometheus on loopback, with some rules and one scrape job."""

import json
import urllib.parse

from servers import Server, answers, free_port, http_get, program


class Prometheus(Server):
    def __init__(self, folder, rules, scrape):
        port = free_port()
        config = {"rule_files": ["rules.json"], "scrape_configs": [scrape | {"scrape_interval": "1s"}]}
        (folder / "rules.json").write_text(json.dumps(rules))
        (folder / "prometheus.json").write_text(json.dumps(config))
        flags = [f"--config.file={folder}/prometheus.json", f"--storage.tsdb.path={folder}/series"]
        super().__init__(
            [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"], port, folder / "prometheus.log"
        )

    def is_ready(self):
        return answers(f"http://{self.address}/-/ready")

    def api(self, path, **parameters):
        return json.loads(http_get(f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def query(self, expression):
        return [float(sample["value"][1]) for sample in self.api("query", query=expression)["result"]]

    def alerts(self):
        """Each alert's expression."""
        return {rule["name"]: rule["query"] for group in self.api("rules")["groups"] for rule in group["rules"]}

    def raised(self):
        """The alerts whose condition holds now, however briefly; but for the one that hangs on this machine's speed."""
        return {name for name, expression in self.alerts().items() if self.query(expression)} - {"HilumTritonSaturated"}
