import pytest

from elliptic_loss.io.tables.reading import read_table


def read_back(path, words, encoding):
    path.write_bytes(
        ("name,age,answer\n" + "".join(f"ann,31,{word}\n" for word in words * 20)).encode(encoding)
    )
    return read_table(path)["answer"].tolist()[: len(words)]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "Да Нет"),
        ("cp1251", "мужской женский"),
        ("cp1251", "Київ Львів Одеса"),
        ("cp1250", "Łódź Kraków Gdańsk Wrocław Poznań"),
        ("cp1253", "Ναι Όχι"),
        ("cp1254", "Hayır İstanbul Eskişehir"),
        ("cp1255", "ירושלים חיפה"),
        ("cp1256", "نعم لا"),
        ("cp874", "ใช่ ไม่ใช่"),
        ("cp932", "東京 大阪 北海道 男性 女性"),
        ("cp949", "서울 부산 아니오"),
        ("gb18030", "北京 上海 广州 年龄 城市"),
        ("utf-8", "✓ ✗"),
        ("cp1252", "€ €€ €€€"),
        ("cp1252", "æøå åäö"),
        ("cp1252", "à è Ñ"),
        ("cp1252", "Sí España Málaga Córdoba"),
        ("cp1252", "Não São Conceição"),
        ("cp1252", "ÍSAFJÖRÐUR Þórður"),
    ],
)
def test_words_come_back_as_they_were_written(tmp_path, encoding, words):
    assert read_back(tmp_path / "t.csv", words.split(), encoding) == words.split()


def test_letters_far_down_a_file_settle_its_encoding(tmp_path):
    (tmp_path / "t.csv").write_bytes(("a,b\n" + "x,1\n" * 30_000 + "Москва,2\n").encode("cp1251"))
    assert read_table(tmp_path / "t.csv")["a"].iloc[-1] == "Москва"
