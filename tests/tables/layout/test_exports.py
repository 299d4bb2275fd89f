"""One known table, laid out as instruments, archives and programs write theirs."""

import re

import pytest

from tests.support.read_tables import POSITIONS, message, read

X = [0.5 * step for step in range(1, 17)]
Y = [2.61, 3.13, 3.42, 4.27, 4.55, 4.98, 5.64, 6.12, 6.47, 7.23, 7.56, 7.91, 8.38, 9.04, 9.49, 9.82]
COUNTS = [31, 28, 35, 30, 29, 33, 27, 41, 30, 26, 34, 32, 28, 37, 25, 31]


def rows(form, start=0, stop=None):
    """`n` counts from 1, `c` is a count, and `z` is a further reading."""
    cells = ({"n": at + 1, "x": X[at], "y": Y[at], "z": Y[-at] / 8, "c": COUNTS[at]} for at in range(16))
    return "".join(form.format(**each) + "\n" for each in list(cells)[start:stop])


def commas(text):
    return text.replace(".", ",")


def along(values, delimiter=","):
    return delimiter.join(map(str, values))


def pages(heading, form, ending=""):
    return ending.join(heading.format(at // 4 + 1) + rows(form, at, at + 4) for at in range(0, 16, 4))


def named(x, y):
    return {"columns": {"x": x, "y": y}}


READ = {
    "acquisition with a header for each channel": (
        "Measurement\t\nSeparator\tTab\nDate\t2024/03/04\n***End_of_Header***\t\n\nChannels\t1\t\n"
        "Samples\t16\t\nX0\t0.0000E+0\t\nDelta_X\t0.500000\t\n***End_of_Header***\t\t\n"
        "X_Value\tVoltage\tComment\n" + rows("{x:.6f}\t{y:.6f}"),
        named("X_Value", "Voltage"),
    ),
    "logger with three header lines": (
        '"T5","hut","L1000","1234","Std.32","log.prg","5150","Fast"\n"STAMP","RECORD","x","y"\n'
        '"TS","RN","m","Deg C"\n"","","Smp","Avg"\n' + rows('"2024-03-04 10:{n:02}:00",{n},{x},{y}'),
        {},
    ),
    "logger with events in its last columns": (
        '"Plot Title: pond"\n"#","Date Time, GMT+01:00","x","y","Attached","End Of File"\n'
        + rows("{n},03/04/24 10:{n:02}:00 AM,{x},{y},Logged,", 0, 1)
        + rows("{n},03/04/24 10:{n:02}:00 AM,{x},{y},,", 1),
        {},
    ),
    "sounding with its names as settings": (
        "* cast 7\n** Ship: Tern\n# nquan = 3\n# name 0 = depth\n# span 0 = 0.5, 8.0\n*END*\n"
        + rows("{x:11.3f}{y:11.4f}  0.000e+00"),
        POSITIONS,
    ),
    "well log": (
        "~Version\nVERS.   2.0 : log\n~Well\nSTRT.M 0.5 : top\nSTOP.M   8.0 : stop\nNULL.  -999.25 : null\n"
        "~Curve\nx .M : 1 depth\ny .API : 2 gamma\n~A   x      y      z\n" + rows("{x:7.2f}{y:7.2f}{z:7.2f}"),
        {},
    ),
    "network analyser": (
        "! analyser\n# GHz S MA R 50\n! x y angle\n" + rows("{x} {y} {z} ! sweep"),
        {},
    ),
    "molecular dynamics plot": (
        '# made by a tool\n@    title "Energy"\n@    xaxis  label "Time (ps)"\n@TYPE xy\n'
        '@ view 0.15, 0.15, 0.75, 0.85\n@ legend length 2\n@ s0 legend "Potential"\n'
        + rows("{x:12.6f}  {y:12.6f}")
        + "&\n",
        POSITIONS,
    ),
    "simulation log": (
        "Created 4000 atoms\n  using lattice units in box = (0 0 0) to (16.8 16.8 16.8)\n"
        "Per rank memory = 3.2 | 3.2 | 3.2 Mbytes\n   Step     x     y     Press\n"
        + rows("{n:7}{x:6}{y:6}{z:10.4f}")
        + "Loop time of 0.61 on 1 procs for 250 steps with 4000 atoms\n\n"
        "Pair    | 0.51 | 0.51 | 0.51 |   0.0 | 83.6\nNeigh   | 0.07 | 0.07 | 0.07 |   0.0 | 11.5\n",
        {},
    ),
    "finite elements": (
        "% Model: beam\n% Nodes: 16\n% x                       y (K)\n" + rows("{x:<26}{y}"),
        named("x", "y (K)"),
    ),
    "circuit simulator": (
        "Transient Analysis\n"
        + "-" * 40
        + "\nIndex   x               y\n"
        + "-" * 40
        + "\n"
        + rows("{n}\t{x:e}\t{y:e}\t"),
        {},
    ),
    "potentiostat with a count of header lines": (
        "ASCII FILE\nNb header lines : 7\n\nEi (V)\t0,000\ndE/dt\t20,000\n\nmode\tx\ty\tcycle number\t\n"
        + commas(rows("2\t{x:.7E}\t{y:.7E}\t1.000")),
        {},
    ),
    "potentiostat with results above": (
        "Mar. 4, 2024   10:15:02\nCyclic Voltammetry\n\nInit E (V) = 0.5\nSegment = 1\n\nSegment 1:\n"
        "Ep = 0.245V\nip = 1.2e-5A\n\nPotential/V, Current/A\n\n" + rows("{x:.3f}, {y:.3e}"),
        named("Potential/V", "Current/A"),
    ),
    "magnetometer with an empty comment column": (
        "[Header]\n; made by a program\nINFO,12.5,SAMPLE_MASS\nDATATYPE,COMMENT,1\nDATATYPE,TIME,2\n[Data]\n"
        "Comment,Time Stamp (sec),x,y,Status,Map\n" + rows(",39000{n:02}.5,{x},{y},,"),
        {},
    ),
    "diffractometer": (
        "[Measurement conditions]\nScan range,0.5,8.0\nScan step size,0.5\nNo. of points,16\n"
        "K-Alpha1 wavelength,1.5405980\n[Scan points]\nAngle, TimePerStep, Intensity, ESD\n"
        + rows("{x:.4f}, 10.000, {y}, {z}"),
        named("Angle", "Intensity"),
    ),
    "diffractometer with starred settings": (
        '*DATA_START\n*HEADER_START\n*SCAN_START "0.5000"\n*SCAN_STEP "0.5000"\n*HEADER_END\n*INT_START\n'
        + rows("{x:.4f} {y:.4f} 1.0000")
        + "*INT_END\n*DATA_END\n",
        POSITIONS,
    ),
    "spectrophotometer with settings above and below": (
        "TITLE\tdye\nXUNITS\tNANOMETERS\nFIRSTX\t0.5000\nLASTX\t8.0000\nNPOINTS\t16\nXYDATA\n"
        + rows("{x:.4f}\t{y}")
        + "\n##### Extended Information\n[Comments]\nBand width\t2.0 nm\nScan speed\t400 nm/min\n",
        POSITIONS,
    ),
    "spectrophotometer with samples side by side": (
        "dye,,blank,,\nx,y,Wavelength,Abs,\n"
        + rows("{x},{y},{x},{z},")
        + "\ndye\nCollection Time: 3/4/2024\n",
        {},
    ),
    "quoted title and names": (
        '"dye - RawData"\n"Wavelength nm.","Abs."\n' + rows("{x:.2f},{y:.3f}"),
        POSITIONS,
    ),
    "fluorimeter with a line for each label": (
        "Labels,scan,\nType,Em,\nStart,0.50,\nStop,8.00,\nStep,0.50,\nRepeats,1,\nDwell Time,0.10,\n\n"
        + rows("{x:.2f},{y:.8E},"),
        POSITIONS,
    ),
    "thermal analyser with commented names": (
        "#FORMAT:;table\n#SAMPLE MASS /mg:;10,2\n\n##Temp./°C;Time/min;Mass/%\n"
        + commas(rows("{x:9.5f};{z:9.5f};{y:9.5f}")),
        named("Temp./°C", "Mass/%"),
    ),
    "thermal analyser with numbered signals": (
        "Size\t5.2\tmg\nNsig\t3\nSig1\tTime (min)\nSig2\tHeat Flow (mW)\nRamp\t10 °C/min\nStartOfData\n"
        + rows("{x}\t{y}\t{z}"),
        POSITIONS,
    ),
    "tensile tester": (
        'Results Table 1\n,Width,Thickness\n,(mm),(mm)\n"1","10.0","2.0"\n\nTime,x,y\n(s),(mm),(kN)\n'
        + rows('"{n}","{x}","{y}"'),
        {},
    ),
    "rheometer": (
        "Project:\tgel\n\nInterval and data points:\t1\t16\nInterval data:\tNo.\tx\ty\tStatus\n\t\t\t\t\n"
        "\t\t[1/s]\t[Pa·s]\t\n" + rows("\t{n}\t{x}\t{y}\tDy_auto"),
        {},
    ),
    "oscilloscope with its step beside the names": (
        "x,y,Start,Increment,\nSequence,Volt,-6.0e-03,1.0e-05\n" + rows("{x},{y:.2e},"),
        {},
    ),
    "oscilloscope with a units line": ("x-axis,1\nsecond,Volt\n" + rows("{x:+.5E},{y:+.5E}"), POSITIONS),
    "oscilloscope with segments above": (
        "SCOPE,1234,Waveform\nSegments,1,SegmentSize,16\nSegment,TrigTime,TimeSinceSegment1\n"
        "#1,04-Mar-2024 10:15:02,0\nTime,Ampl\n" + rows("{x},{y}"),
        named("Time", "Ampl"),
    ),
    "parameter analyser with a tag on each line": (
        "SetupTitle, sweep\nTestParameter, Start, 0.5\nTestParameter, Stop, 8\nDimension1, 16, 16\n"
        "DataName, x, y\n" + rows("DataValue, {x}, {y}"),
        {},
    ),
    "spectrum analyser": (
        "Type;SA;\nCenter Freq;4.25;Hz\nSpan;7.5;Hz\nRBW;3;Hz\nTrace 1:;;\nValues;16;\n" + rows("{x};{y};"),
        POSITIONS,
    ),
    "chromatograph with a peak table first": (
        "[Peak Table]\n# of Peaks\t2\nPeak#\tR.Time\tArea\n1\t2.5\t1200\n2\t6.5\t340\n\n[Chromatogram]\n"
        "Interval(msec)\t500\n# of Points\t16\nR.Time (min)\tIntensity\n" + rows("{x:.5f}\t{y}"),
        named("R.Time (min)", "Intensity"),
    ),
    "thermocycler": (
        "* Block Type = 96-Well\n* Passive Reference = ROX\n\n[Amplification Data]\n"
        "Well\tPosition\tx\tTarget Name\ty\n" + rows("1\tA1\t{x}\tRNase P\t{y}"),
        {},
    ),
    "plate reader with a closing mark": (
        "##BLOCKS= 1\nPlate:\tPlate1\t1.3\tTimeFormat\tKinetic\t16\t600\nx\tTemperature(°C)\ty\tA2\t\n"
        + rows("{x}\t37.0\t{y}\t{z}\t")
        + "\n~End\nOriginal Filename: run; Date Last Saved: 3/4/2024\n",
        {},
    ),
    "plate reader with cycles along the lines": (
        f"Mode,Absorbance\nWavelength,600,nm\n\nCycle Nr.,{along(range(1, 17))}\nx,{along(X)}\n"
        f"Temp. [°C],{along([37.1] * 16)}\ny,{along(Y)}\n\nEnd Time:,2024-03-04 10:15\n",
        {"transpose": True},
    ),
    "bare variables along the lines": (
        f"{along(X, ' ')}\n{along(Y, ' ')}\n",
        {"transpose": True, **POSITIONS},
    ),
    "correlator with a second section": (
        'Temperature [K] :\t298.15\nAngle [°] :\t90.0\n\n"Correlation"\n'
        + rows("  {x:.5E}\t  {y:.5E}")
        + '\n"Count Rate"\n  0.1\t 51.2\n  0.2\t 50.7\n  0.3\t 52.0\n',
        {"after": "Correlation", **POSITIONS},
    ),
    "catalogue with units and dashes": (
        "#Title: stars\n#Column\tx\t(F5.2)\n\nName\tx\ty\n \tmag\td\n------\t-----\t-----\n"
        + rows("HD {c}\t{x}\t{y}"),
        {},
    ),
    "catalogue with a header in YAML": (
        "# %ECSV 1.0\n# datatype:\n# - {name: x, datatype: float32}\n# - {name: y, datatype: float64}\n"
        "name x y\n" + rows('"star {n}" {x} {y}'),
        {},
    ),
    "catalogue with a line for each column": (
        "#   1 NUMBER   Running number\n#   2 x   Position [pixel]\n#   3 y   Flux [count]\n"
        + rows("{n:6}{x:9}{y:9}"),
        named(2, 3),
    ),
    "ephemeris between marks": (
        "*" * 30
        + "\nTarget radii : 3396.2, 3396.2, 3376.2 km\n"
        + "*" * 30
        + "\n Date__(UT), , , x, y,\n"
        + "*" * 30
        + "\n$$SOE\n"
        + rows(" 2024-Mar-{n:02} 00:00, , , {x}, {y},")
        + "$$EOE\n"
        + "*" * 30,
        {},
    ),
    "buoy with commented names and units": (
        "#YY  MM DD     x     y\n#yr  mo dy   m/s     m\n" + rows("2024 03 {n:02} {x:5} {y:5}"),
        {},
    ),
    "station record with flags": (
        "Lerwick\nLocation 445300E 1139700N, Lat 60.139 Lon -1.183\nMissing data is marked by  ---.\n"
        "   yyyy  mm   x       y     sun\n             degC    degC  hours\n"
        + rows("   2023  {n:2} {x:5} {y:7}    ---", 0, 14)
        + rows("   2024  {n:2} {x:5} {y:7}   41.5#  Provisional", 14),
        {},
    ),
    "weather service with an end of record": (
        "ID;DATE;  x;  y;eor\n" + rows("   44;202403{n:02};  {x};  {y};eor"),
        {},
    ),
    "data library with a block comment": (
        "/* DATA DESCRIPTION:\nCitation:\tCore 7 (2024)\nSize:\t32 data points\n*/\nDepth [m]\tδ18O [‰]\n"
        + rows("{x}\t{y}"),
        named("Depth [m]", "δ18O [‰]"),
    ),
    "aircraft campaign with counts above": (
        "9, 1001\nflight 7\n1, 1\n2024, 03, 04, 2024, 03, 05\n0\n2\n1, 1\n-9999, -9999\nx, y, z\n"
        + rows("{x}, {y}, {z}"),
        {},
    ),
    "statistics office with notes below": (
        "Table 7: prices;;\n;;\n;x;y\n"
        + commas(rows("Region {n};{x};{y}"))
        + "__________\n1) provisional;;\n© 2024;;\n",
        {},
    ),
    "crystallographic loop": (
        "data_powder\n_cell_length_a 5.431\nloop_\n_pd_angle\n_pd_counts\n" + rows("{x} {y}(4)"),
        POSITIONS,
    ),
    "reference set with certified values above": (
        "Starting values   Certified\n  b1 =   500   2.38E+02  2.7E+00\n  b2 =   0.1   5.50E-04  7.2E-06\n\n"
        "Number of Observations:   16\n\nData:   y       x\n" + rows("   {y}E0   {x}E0"),
        {},
    ),
    "attributes and then data": (
        "@relation growth\n@attribute x numeric\n@attribute y numeric\n@attribute kind {a,b}\n@data\n"
        + rows("{x},{y},a"),
        POSITIONS,
    ),
    "database shell": (
        "  x  |  y   | note\n-----+------+------\n" + rows(" {x} | {y} | ok") + "(16 rows)\n",
        {},
    ),
    "boxed table": (
        "+-----+------+\n| x   | y    |\n+=====+======+\n" + rows("| {x} | {y} |\n+-----+------+"),
        {},
    ),
    "table in box-drawing characters": (
        "┌─────┬──────┐\n│ x   │ y    │\n├─────┼──────┤\n" + rows("│ {x} │ {y} │") + "└─────┴──────┘\n",
        {},
    ),
    "table between rules": (
        "=====  =====\nx      y\n=====  =====\n" + rows("{x:<7}{y}") + "=====  =====\n",
        {},
    ),
    "table for a paper": (
        "\\begin{tabular}{cc}\n\\hline\nx & y \\\\\n\\hline\n"
        + rows("{x} & {y} \\\\")
        + "\\hline\n\\end{tabular}\n",
        {},
    ),
    "data frame with two levels of names": (",x,y\n,mean,mean\nrun,,\n" + rows("{n},{x},{y}"), {}),
    "row names with no header": ('"x","y"\n' + rows('"{n}",{x},{y}'), {}),
    "unquoted row names with no header": ("x\ty\n" + rows("gene{n}\t{x}\t{y}"), {}),
    "printed matrix": ("ans =\n\n" + rows("    {x:.4f}    {y:.4f}") + "\n>> \n", POSITIONS),
    "saved matrix": (
        "# name: a\n# type: matrix\n# rows: 16\n# columns: 2\n" + rows(" {x} {y}") + "\n\n",
        POSITIONS,
    ),
    "plotted curve": ("\n# Curve 0 of 1, 16 points\n# x y type\n" + rows(" {x}  {y}  i") + "\n", {}),
    "worksheet with names, units and comments": ("x\ty\ns\tmV\n\tsample 2 at 20 C\n" + rows("{x}\t{y}"), {}),
    "waves": ("WAVES/D\tx\ty\nBEGIN\n" + rows("\t{x}\t{y}") + 'END\nX SetScale/P x 0,1,"", y\n', {}),
    "separator declared first": ("sep=;\nx;y\n" + commas(rows("{x};{y}")), {}),
    "sheet with a margin and results beside it": (
        ",,,,,\n,Lab 3,,,,\n,,,,,\n,x,y,,,\n"
        + rows(",{x},{y},,slope,0.98", 0, 1)
        + rows(",{x},{y},,offset,2.1", 1, 2)
        + rows(",{x},{y},,,", 2)
        + ",,,,,\n" * 3,
        {},
    ),
    "sheet with groups named once": (
        "group,x,y\n"
        + rows("wild,{x},{y}", 0, 1)
        + rows(",{x},{y}", 1, 8)
        + rows("mutant,{x},{y}", 8, 9)
        + rows(",{x},{y}", 9),
        {},
    ),
    "sheet with formulas filled too far": ("x,y,ratio\n" + rows("{x},{y},{z}") + ",,#DIV/0!\n" * 3, {}),
    "sheet with names on two lines": (
        '"Time\n(s)","Signal\n(mV)"\n' + rows("{x},{y}"),
        named("Time (s)", "Signal (mV)"),
    ),
    "sheet with statistics below": (
        "sample,x,y\n" + rows("S{n},{x},{y}") + ",,\nAverage,4.25,6.29\nStDev,2.4,2.3\n%CV,56,37\n",
        {},
    ),
    "each line quoted whole": ('"x,y"\n' + rows('"{x},{y}"'), {}),
    "serial monitor": ("Sensor ready\nx,y\n" + rows("{x},{y}\n"), {}),
    "phone sensor": ('"Time (s)";"Acceleration y (m/s^2)"\n' + commas(rows("{x:.9E};{y:.9E}")), POSITIONS),
    "pages under a numbered title": (pages("Station 12   Sheet {}\n\n   x     y\n", "{x:5}{y:7}", "\n"), {}),
    "pages that say they go on": (pages("x y\n", "{x} {y}", "- continued -\n"), {}),
    "pages under their settings": (pages("Run 7  Gain 10\nx y\n", "{x} {y}", "\n"), {}),
    "names that all end with a colon": ("x: y:\n" + rows("{x} {y}"), named("x:", "y:")),
    "typed with uneven gaps": ("x y  z\n" + rows("{x} {y} {z}"), {}),
    "names with spaces, lined up": ("run no   x     raw y   y\n" + rows("{n:<9}{x:<6}{z:<8.2f}{y}"), {}),
    "long names over narrow columns": ("  x  signal_in_volts y\n" + rows("{x} {z:.1f} {y}"), {}),
    "names between commas over spaces": ("# x, y, error\n" + rows("{x:.18e} {y:.18e} {z:.18e}"), {}),
    "names between spaces over tabs": ("x y\n" + rows("{x}\t{y}"), {}),
    "remarks after the numbers": (
        "x y\n" + rows("{x} {y}", 0, 5) + rows("{x} {y} lamp changed", 5, 6) + rows("{x} {y}", 6),
        {},
    ),
}


@pytest.mark.parametrize("name", READ)
def test_reads(name):
    text, keys = READ[name]
    table = read(text, **keys)
    found = list(zip(table.numbers("x").tolist(), table.numbers("y").tolist(), strict=True))
    assert [row for row in found if row[0] == row[0]] == list(zip(X, Y, strict=True))


IN_DOUBT = {
    "a setting shaped like the last row": ("id,x,y\n" + rows("s{n},{x},{y}") + "Window,25,30\n", {}),
    "a setting within the range of the rows": ("id,x,y\n" + rows("s{n},{x},{y}") + "Range,1,4\n", {}),
    "a setting with no label": ("x,y\n" + rows("{x},{y}") + "250,300\n", {}),
    "a setting above rows with no header": ("Window,25,30\n" + rows("s{n},{x},{y}"), named(2, 3)),
    "a size above rows with no header": ("16 2\n" + rows("{x} {y}"), POSITIONS),
    "a size below the header": ("x y\n16 2\n" + rows("{x} {y}"), {}),
    "limits above rows with no header": ("0.5 8.0 0.5\n" + rows("{x} {y} {z:.2f}"), POSITIONS),
    "an end mark of numbers": (rows("{x} {y}") + "-999 -999\n", POSITIONS),
    "sums with no label": ("x,y\n" + rows("{x},{y}") + "68.0,100.62\n", {}),
    "sweeps with a line of settings between": (
        "x\ty\nStep Information: R=1K  (Run: 1/2)\n"
        + rows("{x}\t{y}")
        + "Step Information: R=2K  (Run: 2/2)\n"
        + rows("{x}\t1{y}"),
        {},
    ),
    "sets parted by a mark": (rows("{x} {y}") + "&\n" + rows("{x} 1{y}"), POSITIONS),
    "scans under their own settings": (
        "#S 1 scan\n#L x  y\n" + rows("{x} {y}") + "\n#S 2 scan\n#L x  y\n" + rows("{x} 1{y}") * 2,
        {},
    ),
    "a sentence as wide as the rows": (
        "Sample description: lysozyme\nSample:   c= 4.5 mg/ml  Code: lys\n"
        + rows("  {x:.6e}   {y:.6e}   {z:.6e}")
        + "creator: averager\nrange-from: 1\nrange-to: 16\nExposure time [s]: 0.05\n",
        POSITIONS,
    ),
    "scans with a numbered title": ("n,x,y\n" + rows("{n},{x},{y}") + "Scan,2,\n" + rows("{n},{x},1{y}"), {}),
    "sections with counts": ("16\n" + rows("{x} {y}") + "16\n" + rows("{x} 1{y}"), POSITIONS),
}


@pytest.mark.parametrize("name", IN_DOUBT)
def test_a_refusal_gives_the_lines_to_read(name):
    text, keys = IN_DOUBT[name]
    lines = re.search(r'"lines: (\d+)-(\d+)"', message(text, **keys))
    table = read(text, lines=(int(lines[1]), int(lines[2])), **keys)
    assert (table.numbers("x").tolist(), table.numbers("y").tolist()) == (X, Y)


@pytest.mark.parametrize(
    "text",
    [
        "x    raw signal  y\n" + rows("{x}  {z:<10}  {y}  0.1"),
        "# x  raw signal  y\n" + rows("{x} {z} {y} 0.1"),
        "      x     y\n" + rows("{x:<4}{z:7.2f}{y:6}"),
        "Data: x y\n" + rows("{x} {z} {y}"),
        "Data:\tx\ty\tz\n" + rows("{x}\t{z}\t{y}"),
        "x\traw signal\ty\n" + rows("{x} {z} {y} 0.1"),
    ],
)
def test_names_that_may_belong_to_other_columns(text):
    assert '"columns"' in message(text)
    assert read(text, **named(1, 3)).numbers("y").tolist() == Y


@pytest.mark.parametrize("form", ["{x},{y},,{z},1", "{x},,{y},{z},1", "{x},{y},NA,{z},1"])
def test_a_replicate_that_is_empty_hides_no_other(form):
    text = "x,y,,,other\n" + rows(form)
    assert 'columns 2, 3 and 4 are all called "y"' in message(text)
    assert len(read(text, **named(1, 4))) == 16


@pytest.mark.parametrize(
    "form",
    ["{x},{y}", "{n},{y}", "{n},{z:.3f}", "{x:.2f},0.{c}", "{n},0.{n:03}", "{x:.1f},{c}", "{n},{y:.1f}"],
)
def test_decimal_commas_between_commas(form):
    assert "decimal" in message(commas(rows(form)), **POSITIONS)


@pytest.mark.parametrize(
    "form", ["{n},{c}", "{n},{c},5", "{n},{c},{n}", "{n},{c},{c}", "{n},{c},2024,{n:02}", "{c},{n},1{c}"]
)
def test_whole_numbers_between_commas(form):
    assert len(read(rows(form), **POSITIONS)) == 16


@pytest.mark.parametrize("width", [4, 6, 8])
def test_counts_that_fill_their_lines(width):
    counts = COUNTS + COUNTS[::-1] + COUNTS[3:] + COUNTS[:3]
    text = "".join(along(counts[at : at + width], " ") + "\n" for at in range(0, 48, width))
    assert "several points to each" in message(text, **named(1, 1))
    assert len(read(text, lines=(1, None), **named(1, 1))) == 48 // width
