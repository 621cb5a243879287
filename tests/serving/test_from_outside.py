"""The running service, as a browser and a fuzzer meet it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from samples import HOSTILE_TITLE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_the_page_builds_a_history_and_keeps_hostile_titles_as_text(serve):
    address, fetched = str(serve(token="s" * 16)[1].base_url), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(bypass_csp=True)
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address)
        page.get_by_label("Token").fill("s" * 16)
        page.get_by_label("Search").fill("<IMG kettle")
        expect(page.locator("#found bdi")).to_have_text([f"Kettle {HOSTILE_TITLE}"])
        page.locator("#found").get_by_text("Add").click()
        best = page.locator("#suggestions > li").first
        expect(best).to_contain_text(f"Teapot {HOSTILE_TITLE}")
        best.get_by_text("Why?").click()
        expect(best).to_contain_text(f"chose it soon after Kettle {HOSTILE_TITLE}")
        assert page.evaluate("window.attacked") is None and not page.locator("img").count()
        page.get_by_text("Remove").click()
        expect(page.locator("#history li")).to_have_count(0)
    assert all(url.startswith(address) for url in fetched)


def test_generated_requests_get_documented_answers(serve, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{serve()[1].base_url}/openapi.json"]
    options = ["--checks", checks, "--max-examples", "25", "--seed", "0", "--phases", "coverage,fuzzing"]
    options += ["--exclude-path-regex", "^/(items|users)/?"]  # with wait=true, each call would save the folder
    result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
