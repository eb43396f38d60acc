import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypcd4 import Encoding, PointCloud
from rigs import scan

from semodepth.errors import InputError
from semodepth.io.clouds import describe_cloud, read_cloud, read_projected, write_cloud

XYZ = [[10.5, -1.25, 0.5], [20, 3, -0.25]]
CSV = "x,y,z,rcs\n10.5,-1.25,0.5,7\n20,3,-0.25,-2.5\n"


def saved(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def pcd(points, fields="x y z", size="4 4 4", kinds="F F F", count="1 1 1", data="binary"):
    lines = f"FIELDS {fields}\nSIZE {size}\nTYPE {kinds}\nCOUNT {count}\nWIDTH {points}\nHEIGHT 1\nPOINTS {points}"
    return f"# .PCD v0.7\nVERSION 0.7\n{lines}\nDATA {data}\n".encode()


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
@pytest.mark.parametrize("count", [1, 200])
def test_pcd_in_each_encoding_and_cut_short(tmp_path, encoding, count):
    xyz, path = scan(0, count).xyz.round(), tmp_path / "scan.pcd"
    PointCloud.from_xyz_points(xyz).save(path, encoding)
    np.testing.assert_array_equal(read_cloud(path).xyz, xyz)
    path.write_bytes(path.read_bytes()[: -20 if encoding == Encoding.ASCII else -5])
    with pytest.raises(InputError, match=r"scan\.pcd.*truncated"):
        read_cloud(path)


def test_pcd_with_padding_and_a_spare_byte(tmp_path):
    header = pcd(2, "x y z _ Intensity _", "4 4 4 1 4 1", "F F F U F U", "1 1 1 4 1 8")
    body = np.float32([[*point, 0, 9, 0, 0] for point in XYZ]).tobytes()
    cloud = read_cloud(saved(tmp_path, "a.PCD", header + body + b"\n"))
    assert (cloud.xyz.tolist(), cloud.rcs.tolist()) == (XYZ, [9, 9])


def test_pcd_as_a_windows_editor_saves_it(tmp_path):
    content = (pcd(2, data="ascii") + b"10.5\t-1.25  0.5 \n20 3 -0.25\n\n").replace(b"\n", b"\r\n")
    assert read_cloud(saved(tmp_path, "a.pcd", b"\xef\xbb\xbf" + content)).xyz.tolist() == XYZ


def test_a_first_point_of_nan_empties_only_a_nuscenes_cloud(tmp_path):
    body = np.float32([[np.nan] * 4, [5, 1, 0, 0]]).tobytes()
    for last, expected in {"dyn_prop": 0, "rcs": 2}.items():
        header = pcd(2, f"x y z {last}", "4 4 4 4", "F F F F", "1 1 1 1")
        assert len(read_cloud(saved(tmp_path, "a.pcd", header + body)).xyz) == expected


def test_empty_clouds_are_valid(tmp_path):
    np.save(tmp_path / "a.npy", np.empty((0, 3)))
    write_cloud(tmp_path / "b.pcd", scan(0, 0))
    files = {"a.pcd": pcd(0), "a.csv": "x,y,z\n", "b.csv": "", "a.bin": b""}
    for path in [tmp_path / "a.npy", tmp_path / "b.pcd", *(saved(tmp_path, *item) for item in files.items())]:
        assert read_cloud(path).xyz.shape == (0, 3)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        CSV + "Total,1.75,0.25,4.5\n",
        "# " + CSV.replace(",", "  "),
        f"```csv\n{CSV}```\n",
        "sep=;\n" + CSV.replace(",", ";"),
        "Radar export: x, y and z,,,\n,,,\n" + CSV.replace("\n", ",,\n,,,\n"),
        '"X","Y","Z","RCS"\n"10,5","-1,25","0,5","7"\n"20","3","\N{MINUS SIGN}0,25","-2,5"',
        ",label,RCS [dBsm],Z (m),Y (m),X (m)\n0,car,7,0.5,-1.25,10.5\n1,,-2.5,-0.25,3,2E+1\n",
        "x_mm,y_mm,z_mm,power\n10500,-1250,500,7\n20000,3000,-250,-2.5\n",
        "x (centimeters),y in cm,zMm,Signal-to-noise ratio\n1050,-125,500,7\n2000,300,-250,-2.5\n",
        "x (feet),y/in,z [yd],rcs\n34.4488189,-49.2125984,0.5468066492,7\n65.6167979,118.1102362,-0.2734033246,-2.5\n",
        "x,y,z,rcs\ncm,cm,cm,dB\n1050,-125,50,7\n2000,300,-25,-2.5\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    cloud = read_cloud(saved(tmp_path, "a.csv", text))
    np.testing.assert_allclose(cloud.xyz, XYZ)
    assert cloud.rcs.tolist() == [7, -2.5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.encode("utf-16"), "UTF-8"),
        (CSV.replace(".", ","), "line 2.*decimal comma"),
        (CSV[:-12], "line 3"),
        (CSV.replace("10.5", "#DIV/0!"), "line 2.*'#DIV/0!'"),
        ("n/a,2,3\n4,5,6\n", "line 1.*'n/a'"),
        ("x,y,z\n1,2,\n", "'z' is empty"),
        (CSV.replace(",", ";").replace("20", "1,020"), "decimal mark"),
        (CSV.replace("rcs", "x"), "two columns"),
        (CSV.replace("x,y", "east,north"), "east, north"),
        (CSV.replace("x,", "x (furlongs),"), r"x \(furlongs\).*unit.*m, mm"),
        (CSV.replace("x,", "x [deg],"), "unit that is not known for it"),
        (CSV.replace("rcs", "doppler (bins)"), "unit that is not known for it"),
        (CSV.replace("z,", "z_cubits,"), "'z_cubits' may be the points' z"),
        ("range,azimuth,phi\n10,20,3\n", "'phi' may be the points' elevation.*radar_fields"),
        ("range,azimuth\n20,0.5\n40,-3\n60,6\n", "degrees or radians.*azimuth: azimuth_deg"),
        ("range,azimuth\n20,0.5\n40,-0.3\n", "degrees or radians"),
        ('x_mm,y_mm\n"10,500",-250\n"20,000",300\n', "line 2.*decimals or thousands"),
        (CSV.replace("x,", "x (\N{MICRO SIGN}m),").encode("cp1252"), "unit that is not known"),
        (CSV.replace("x,", "x (\N{PRIME}),"), "unit that is not known"),
        ("range,azimuth_rad\n20,25\n", "beyond a full turn"),
        ("u,v,depth\n10,20,30\n", "--projected"),
    ],
)
def test_an_unclear_csv_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"a\.csv.*{cause}"):
        read_cloud(saved(tmp_path, "a.csv", content))


@pytest.mark.parametrize(
    ("header", "angle"),
    [
        ("range,azimuth_rad,elevation", np.radians),
        ("depth,azimuth,altitude", np.radians),
        ("Range [m],Azimuth [°],Elevation [°]", float),
        ("r,azimuth_angle,elevation_angle", float),
    ],
)
def test_polar_columns(tmp_path, header, angle):
    cloud = read_cloud(saved(tmp_path, "a.csv", f"{header}\n10,{angle(90)},0\n10,0,{angle(30)}\n"))
    np.testing.assert_allclose(cloud.xyz, [[0, 10, 0], [75**0.5, 0, 5]], atol=1e-9)


@pytest.mark.parametrize(
    ("columns", "rcs", "doppler"),
    [
        ({"radial_speed": 2, "power": 90, "rcs": 7, "snr": 20}, 7, 2),
        ({"Speed_Radial": 2, "Range": 5, "Power": 7, "Noise": 1}, 7, 2),
        ({"snr_db": 7, "noise_db": 1, "v_doppler_mps": 2}, 7, 2),
        ({"ground_relative_radial_velocity": 9, "radar_relative_radial_velocity": 2, "signal_to_noise_ratio": 7}, 7, 2),
        ({"f_RangeRateSTD": 9, "f_RangeRate": 2, "RCS": 7}, 7, 2),
        ({"Mag": 7, "doppler_bin": 9, "vel": 2}, 7, 2),
        ({"rcs": 7, "dopplerSpeed (km/h)": 7.2}, 7, 2),
        ({"rcs": 7, "speed": 9, "velocity_x": 0, "velocity_y": 2.5}, 7, 2),
        ({"v": 2, "r": 5, "RCS": 7}, 7, 2),
        ({"intensity": 7, "velocity": 2}, 7, 2),
        ({"rcs": 7, "vx": 7.5, "vy": 10, "vx_comp": 5, "vy_comp": 0}, 7, 12.5),
        ({"RCS": 7, "v_r": 9, "v_r_compensated": 2}, 7, 9),
    ],
)
def test_drivers_names(tmp_path, columns, rcs, doppler):
    columns = {"x": 3, "y": 4, "z": 0, **columns}
    np.save(tmp_path / "a.npy", np.array([tuple(columns.values())], [(name, "f4") for name in columns]))
    cloud = read_cloud(tmp_path / "a.npy")
    assert [*cloud.xyz[0], *cloud.rcs, *cloud.doppler] == pytest.approx([3, 4, 0, rcs, doppler])


@given(st.integers(3, 9), st.integers(0, 400), st.integers(0, 999), st.booleans())
def test_raw_floats_are_read_at_their_true_width_or_refused(tmp_path_factory, width, count, seed, planar):
    cloud, rng = scan(seed, count), np.random.default_rng(seed)
    xyz = cloud.xyz * np.float32([1, 1, not planar])
    table = np.column_stack([xyz, cloud.rcs, cloud.doppler, cloud.doppler / 9, np.zeros(count), rng.random((count, 2))])
    path = saved(tmp_path_factory.getbasetemp(), "a.bin", table[:, :width].astype("<f4").tobytes())
    try:
        np.testing.assert_array_equal(read_cloud(path).xyz, xyz)
    except InputError as error:
        assert count < 20 and "radar_fields" in str(error)
    np.testing.assert_array_equal(read_cloud(path, tuple("xyzabcefg"[:width])).xyz, xyz)


def test_raw_floats_cut_short_are_not_read_at_another_width(tmp_path):
    cloud = scan(0, 100)
    content = np.column_stack([cloud.xyz, cloud.rcs]).tobytes()[:-4]  # now divides by 3 and 7
    with pytest.raises(InputError, match="truncated"):
        read_cloud(saved(tmp_path, "a.bin", content))


@pytest.mark.parametrize("text", ["0,1,2\n5,6,7\n", ",0,1,2\n0,5,6,7\n"])
def test_the_header_of_an_unnamed_data_frame_is_not_a_point(tmp_path, text):
    assert read_cloud(saved(tmp_path, "a.csv", text)).xyz.tolist() == [[5, 6, 7]]


def test_raw_doubles_are_not_read_as_floats(tmp_path):
    with pytest.raises(InputError, match="float64"):
        read_cloud(saved(tmp_path, "a.bin", scan(0, 100).xyz.astype(float).tobytes()))


def test_projected_rows(tmp_path):
    np.save(tmp_path / "one.npy", [5.0, 6, 7, 99])
    for path in tmp_path / "one.npy", saved(tmp_path, "a.csv", "depth,v,u\n7,6,5\n"), saved(tmp_path, "b.csv", "5,6,7"):
        assert read_projected(path).tolist() == [[5, 6, 7]]


@pytest.mark.parametrize(("array", "cause"), [(np.array([{}]), "NPY file of numbers"), (np.ones((3, 99)), "Transpose")])
def test_wrong_arrays(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read_cloud(tmp_path / "a.npy")


def test_projected_rows_take_a_stated_unit_and_no_other_columns(tmp_path):
    assert read_projected(saved(tmp_path, "a.csv", "u,v,depth_cm\n5,6,700\n")).tolist() == [[5, 6, 7]]
    for header in ("u,v,range", "u,v,depth_cubits", "u,v,depth (cubits)", "id,u,v"):
        with pytest.raises(InputError, match=r"a\.csv.*(u, v, depth|unit)"):
            read_projected(saved(tmp_path, "a.csv", f"{header}\n5,6,7\n"))


def test_a_calibration_renames_columns_and_so_states_their_units(tmp_path):
    path = saved(tmp_path, "a.csv", "Range,Azimuth,phi,flags\n10,0,3,1\n")
    names = {"azimuth": "azimuth_deg", "phi": "elevation"}
    assert read_cloud(path, names).xyz[0, 2] == pytest.approx(10 * np.sin(np.radians(3)))
    assert describe_cloud(path, names).endswith("azimuth_deg, elevation; no strength; no Doppler; not used: flags")
    with pytest.raises(InputError, match="renames theta"):
        read_cloud(path, {"theta": "elevation"})


def test_a_full_scan_within_a_quarter_turn_is_in_radians(tmp_path):
    angles = np.linspace(-0.8, 0.8, 30)
    path = saved(tmp_path, "a.csv", "range,azimuth\n" + "".join(f"1,{angle}\n" for angle in angles))
    np.testing.assert_allclose(read_cloud(path).xyz[:, 1], np.sin(angles))


def test_both_kinds_of_doppler_are_kept_and_written(tmp_path):
    write_cloud(tmp_path / "a.pcd", read_cloud(saved(tmp_path, "a.csv", "x,y,v_r_compensated,v_r\n9,0,1,-5\n")))
    cloud = read_cloud(tmp_path / "a.pcd")
    assert (cloud.doppler.tolist(), cloud.compensated.tolist()) == ([-5], [1])


def test_reading_a_pcd_leaves_the_warning_filters_alone(tmp_path, monkeypatch):
    read_cloud(path := saved(tmp_path, "a.pcd", pcd(1, data="ascii") + b"1 2 3\n"))
    with warnings.catch_warnings(action="error"), monkeypatch.context() as patch:
        patch.delattr(warnings, "catch_warnings")
        assert read_cloud(path).xyz.tolist() == [[1, 2, 3]]
        with pytest.raises(InputError, match="truncated"):
            read_cloud(saved(tmp_path, "a.pcd", pcd(1, data="ascii") + b"# nothing\n"))
