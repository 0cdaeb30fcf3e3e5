"""What the doctor says of a board's image, on a mock of its files."""

import crypt

from kempool_accel.doctor import system
from test_accel_doctor import image, lay_out  # noqa: F401


def troubles(checks):
    return {check.name: check.result for check in checks if check.result != "ok"}


def test_a_stock_images_open_doors_are_named(image):  # noqa: F811
    assert troubles([*system.check_image(image), *system.check_doors(image)]) == {}
    shadow = "".join(f"{user}:{crypt.crypt('xilinx')}:1::::::\n" for user in ("root", "xilinx"))
    stock = {
        "etc/shadow": shadow,
        "proc/8/cmdline": "/venv/bin/python3\0/venv/bin/jupyter-notebook\0--allow-root\0",
        "proc/9/cmdline": "/usr/sbin/smbd\0--foreground\0",
        "proc/swaps": "Filename Type Size Used Priority\n/var/swap file 524284 0 -2\n",
        "bin/timedatectl": "#!/bin/sh\necho no\n",
    }
    lay_out(image, stock)
    checks = list(system.check_doors(image))
    doors = ["Jupyter", "Samba", "passwords", "swap", "time"]
    assert troubles(checks) == dict.fromkeys(doors, "warning")
    assert "root and xilinx" in checks[2].detail
