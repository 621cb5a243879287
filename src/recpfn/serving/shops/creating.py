"""Creating a shop from an uploaded export. `recpfn fit` runs in a scratch folder, which then gets the shop's name."""

import asyncio
import re
import shutil
import sys
from pathlib import Path

from fastapi import HTTPException
from starlette.datastructures import FormData, UploadFile

from recpfn.errors import DataError
from recpfn.io.files import PRIVATE_FILE, flush_folder, flush_to_disk, make_private_folder
from recpfn.io.names import listing
from recpfn.serving.journal.refreshing import run_process
from recpfn.serving.shops.pool import ShopPool, ShopUnavailable
from recpfn.serving.shops.settings import PLACEMENTS_FILE, SETTINGS_FILE, read_shop_options
from recpfn.serving.shops.shop import Shop
from recpfn.site.placements import Placements

NAME = re.compile(r"[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?")  # in lower case, since some file systems ignore case
UPLOAD_BYTES = 256 << 20
MOST_FILES = 100
FLAGS = {"items": "--items", "users": "--users", "options": "--options"}  # the parts that `recpfn fit` takes by a flag
KEPT_FILES = {"settings": SETTINGS_FILE, "placements": PLACEMENTS_FILE}
PARTS = ("events", *FLAGS, *KEPT_FILES)
INPUT_AT_FAULT = 2  # the command's exit status


def check_name(pool: ShopPool, name: str) -> None:
    """Refuse a name that a new shop cannot have."""
    if not NAME.fullmatch(name):
        raise DataError("A shop's name has up to 63 small letters and digits, with . _ or - between them.")
    if (pool.root / name).exists() or (pool.root / name).is_symlink():
        raise HTTPException(409, f"The name {name} is taken. To replace a shop, delete it first.")


async def create_shop(pool: ShopPool, name: str, form: FormData) -> tuple[Shop, list[str]]:
    """Fit an upload and serve it, or leave nothing behind. Return the shop, and what the fit said."""
    if (earlier := pool.shops.get(name)) and not earlier.folder.exists():  # it was removed by hand
        await pool.delete(earlier)
    scratch = make_private_folder(pool.new_scratch_path())
    try:
        arguments = await asyncio.to_thread(_store_parts, form, scratch)
        read_shop_options(scratch, pool.defaults)  # so that a slip in these shows before the fit
        if (scratch / PLACEMENTS_FILE).exists():
            Placements.read(scratch / PLACEMENTS_FILE)
        notes = await _fit(pool, scratch, arguments)
        for file in KEPT_FILES.values():
            if (scratch / file).exists():
                (scratch / file).rename(scratch / "shop" / file)
        flush_folder(scratch / "shop")
        check_name(pool, name)  # another upload may have taken it meanwhile
        (scratch / "shop").rename(pool.root / name)
        flush_folder(pool.root)
    except DataError as error:
        raise DataError(str(error).replace(f"{scratch}/", "")) from None
    finally:
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)

    shop = pool.find(name)
    assert shop is not None
    try:
        async with pool.keep_loaded(shop):
            return shop, notes
    except ShopUnavailable:  # as when the placements name a column that the catalogue lacks
        await pool.delete(shop)
        raise DataError(str(shop.problem)) from None


def _store_parts(form: FormData, scratch: Path) -> list[str]:
    """Write the upload's parts to files, and return the arguments of `recpfn fit` that name them."""
    if unknown := [part for part in form if part not in PARTS]:
        raise DataError(f"An upload has no part {listing(unknown)}. Its parts are {', '.join(PARTS)}.")
    if "events" not in form and "items" not in form:
        raise DataError("Send the log as the part events of a form, as curl -F events=@orders.csv does.")
    if repeated := [part for part in form if part != "events" and len(form.getlist(part)) > 1]:
        raise DataError(f"Only events may come as several files, and {repeated[0]} does.")
    arguments = []
    for number, (part, content) in enumerate(form.multi_items()):
        if part in KEPT_FILES:
            _write(scratch / KEPT_FILES[part], content)
        elif isinstance(content, UploadFile):
            # The name's ending tells the format. Nothing of it may be read as a folder, a pattern or a flag.
            file = f"{part}-{number}-{re.sub(r'[^A-Za-z0-9.]', '_', content.filename or '')[-80:]}"
            _write(scratch / file, content)
            arguments += [FLAGS[part], file] if part in FLAGS else [file]
        else:
            raise DataError(f"The part {part} must be a file, as in curl -F {part}=@FILE.")
    return arguments


def _write(path: Path, content: UploadFile | str) -> None:
    path.touch(PRIVATE_FILE)
    with path.open("wb") as file:
        if isinstance(content, str):
            file.write(content.encode())
        else:
            shutil.copyfileobj(content.file, file)
    flush_to_disk(path)


async def _fit(pool: ShopPool, scratch: Path, arguments: list[str]) -> list[str]:
    limits = ["--memory-limit", str(pool.budget.job), "--device", pool.defaults.device]
    async with pool.job_turns:
        status, said = await run_fit([*arguments, "-o", "shop", *limits], scratch)
    cause = said.rpartition("Error: ")[2].strip()
    if status == INPUT_AT_FAULT:
        raise DataError(cause)
    if status:
        raise OSError(f"The fit failed with the status {status}. {cause[-500:]}")
    return said.strip().splitlines()[:-1]  # the last line names the scratch folder


async def run_fit(arguments: list[str], folder: Path) -> tuple[int, str]:
    """Run `recpfn fit` in a folder, and return its exit status and its messages."""
    return await run_process([sys.executable, "-P", "-m", "recpfn", "fit", *arguments], b"", folder)
