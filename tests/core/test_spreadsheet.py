import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from framewire.core.spreadsheet import csv_bytes


def test_text_stays_text_and_numbers_stay_numbers():
    rows = [["Süd", "=1+1", "-x", "007", "1-2", "TRUE", "1st lane", 'a,"b"'], [-3, 1.5, None]]
    written = 'Süd,\'=1+1,\'-x,\'007,\'1-2,\'TRUE,1st lane,"a,""b"""\r\n-3,1.5,\r\n'
    assert csv_bytes(rows) == written.encode("utf-8-sig")
    assert csv_bytes(rows, start=False) == written.encode()


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_text_reads_back_and_is_no_formula(text):
    [[cell]] = csv.reader(io.StringIO(csv_bytes([[text]]).decode("utf-8-sig"), newline=""))
    assert cell in (text, f"'{text}") and not cell.lstrip().startswith(tuple("=+-@"))
