"""A drawn road seen from straight above, whose cars detectors take for telephones."""

import av
import cv2
import numpy as np

WIDTH, HEIGHT, RATE = 640, 360, 12
PAINTS = [(235, 235, 235), (40, 40, 170), (190, 185, 180), (60, 50, 45), (150, 90, 40), (215, 220, 225)]


def car(paint, length):
    """BGR pixels and their opacity, heading up."""
    pixels, shape = np.zeros((480, 240, 3), np.uint8), np.zeros((480, 240), np.uint8)
    cv2.rectangle(shape, (70, 80), (170, 410), 255, 100)
    pixels[:] = np.array(paint) * (1 - 0.4 * np.linspace(-1, 1, 240) ** 4)[:, None]
    for glass in (
        [(42, 140), (120, 122), (198, 140), (180, 205), (60, 205)],
        [(62, 345), (178, 345), (190, 400), (120, 410), (50, 400)],
        [(34, 165), (50, 215), (50, 335), (34, 375)],
        [(206, 165), (190, 215), (190, 335), (206, 375)],
    ):
        cv2.fillPoly(pixels, [np.array(glass)], (45, 38, 32), cv2.LINE_AA)
    return [cv2.resize(each, (length // 2, length), interpolation=cv2.INTER_AREA) for each in (pixels, shape)]


def film(path, cars, seconds, length=150):
    """Each car is its x, the y of its top at the start, and its speed downwards in lengths a second."""
    noise = np.random.default_rng(0).normal(120, 9, (HEIGHT, WIDTH, 1))
    road = cv2.blur(noise.repeat(3, 2).astype(np.uint8), (3, 3))
    road[np.arange(HEIGHT) % 90 < 40, WIDTH // 2 - 2 : WIDTH // 2 + 2] = 220
    with av.open(str(path), "w") as file:
        video = file.add_stream("libx264", RATE, {"preset": "ultrafast"}, width=WIDTH, height=HEIGHT)
        for number in range(round(seconds * RATE)):
            image = road.astype(np.float32)
            for index, (x, y, speed) in enumerate(cars):
                place = np.float32([[1, 0, x], [0, 1, y + speed * length * number / RATE]])
                if -length < place[1, 2] < HEIGHT:
                    parts = [each[:: -1 if speed > 0 else 1] for each in car(PAINTS[index % 6], length)]
                    pixels, shape = (cv2.warpAffine(each, place, (WIDTH, HEIGHT)) for each in parts)
                    image *= 1 - cv2.blur(shape, (13, 13))[..., None] / 400
                    image += (pixels - image) * (shape[..., None] / 255)
            file.mux(video.encode(av.VideoFrame.from_ndarray(image.astype(np.uint8), "bgr24")))
        file.mux(video.encode())
    return path
