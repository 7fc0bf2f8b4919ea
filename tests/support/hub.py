"""As much of the Hugging Face hub as reading a data set's files needs, on loopback."""

from hashlib import sha256

from fastapi import FastAPI
from fastapi.responses import FileResponse

from smartsearch.retrieval.server import serving


def hub_of(folder):
    """Every data set there holds the files of `folder`."""
    app = FastAPI()

    @app.get("/api/datasets/{owner}/{name}")
    def describe(owner: str, name: str):
        return {"id": f"{owner}/{name}"}

    @app.get("/api/datasets/{owner}/{name}/tree/main")
    def list_files():
        return [
            {"type": "file", "path": path.name, "size": path.stat().st_size, "oid": "0"}
            for path in folder.iterdir()
        ]

    @app.api_route("/datasets/{owner}/{name}/resolve/{revision}/{file}", methods=["GET", "HEAD"])
    def download(file: str):
        headers = {"X-Repo-Commit": "0" * 40, "ETag": sha256(file.encode()).hexdigest()}
        return FileResponse(folder / file, headers=headers)

    return serving(app)
